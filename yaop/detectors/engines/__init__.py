"""Running the networks that yaop trains.

`network_detector` turns images into boxes with an engine, and `engine_choice` picks `torch_engine` or `openvino_engine`
for it. `area_outlines` draws outlines from a network's map. `onnx_graph` converts a network to ONNX, which
`onnx_export` writes and `compiling` compiles and checks.
"""
