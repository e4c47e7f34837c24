"""The networks that yaop trains, and their losses. They need PyTorch.

`network` is the interface, and `from_recipe` builds `scarp`, `yolov5` or `detr`. Each has its loss in a `_loss` file.
Scarp also uses `dinov2`, `scarp_cells` and `area_loss`. The YOLOs use `yolo_grid`, `anchors`, `attention` and
`deformable`. `device` chooses the hardware, and `weights` reads and writes a model's weights.
"""
