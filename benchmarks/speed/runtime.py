"""Images per second from files to boxes, and the accuracy that compiling costs. Compile the models first."""

from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

import yaop
from benchmarks.speed.stock_detectors import StockHdlWbf
from benchmarks.speed.timing import arguments, seconds, table, write_results
from yaop.detectors.engines.openvino_engine import verified_engine
from yaop.detectors.inference.detect_images import detect_images, pixel_files
from yaop.detectors.loading import load_detector
from yaop.detectors.model_folder import own_networks, read_info

PAPER_PX = (640, 512)
STOCK_IMAGES = 12

METHOD = f"""
The images are the {{images}} of dynahead's test split, mostly 512 px, read from their JPEG files; models are already
loaded. The stock pipeline is Ultralytics' YOLOv5s predictor, transformers' DETR with its processor, and ensemble-boxes,
on the first {STOCK_IMAGES} images. Its YOLO has random weights, which spares it the suppression. It is timed at
the input sizes of our `paper` preset, and also at HDL-WBF's own, where the ratio is that of the runtime alone.

The precision was chosen on the val split. "Lost" is the test AP@0.5 of the model in PyTorch less that of the compiled
one: for PyTorch in float32, which `compile` checks against, and in the bfloat16 that it uses here by default. One box
that crosses IoU 0.5 moves the figure by up to 0.006.
"""


def stock_speed(files, sizes):
    stock = StockHdlWbf(*sizes)
    stock(np.zeros((512, 512, 3), np.uint8))
    some = files[:STOCK_IMAGES]
    return len(some) / seconds(lambda: [stock(np.array(Image.open(f).convert("RGB"))) for f in some], 1, warm_up=False)


def main():
    parser = arguments(__doc__)
    parser.add_argument("dataset", help="dynahead, imported")
    parser.add_argument("models", nargs="+", type=Path, help="compiled model folders")
    options = parser.parse_args()
    test = yaop.load_truth(options.dataset, split="test")
    files = pixel_files(test.images, test.files, test.name)
    stock = stock_speed(files, PAPER_PX)
    rows = [("Stock", "640, 512", "f32", f"{stock:.1f}", "", "1.0", "", "")]
    for folder in options.models:
        networks = own_networks(folder)
        sizes = [read_info(network).recipe.training.image_px for network in networks]
        compiled = load_detector(folder, device="cpu")
        compiled.detect([np.zeros((512, 512, 3), np.uint8)] * 2)
        quick, plain = detect_images(compiled, test), detect_images(load_detector(folder, device="cpu-plain"), test)
        with mock.patch("torch.cpu.get_capabilities", dict):
            exact = detect_images(load_detector(folder, device="cpu-plain"), test)
        *before, after = (yaop.score(test, found, resamples=0).ap["0.5"] for found in (exact, plain, quick))
        speed = quick.images_per_second
        rows.append(
            (
                compiled.name,
                ", ".join(map(str, sizes)),
                ", ".join(verified_engine(network).device.split()[-1] for network in networks),
                f"{speed:.1f}",
                f"{plain.images_per_second:.1f}",
                f"{speed / stock:.1f}",
                f"{speed / stock_speed(files, sizes):.1f}" if len(sizes) == 2 else "",
                ", ".join(f"{each - after:+.4f}" for each in before),
            )
        )
    header = ["Model", "Input, px", "Precision", "Images/s", "In PyTorch", "× stock", "× stock at its sizes", "Lost"]
    method = METHOD.format(images=len(files))
    write_results("runtime", "Inference", method, table(header, rows), packages=["openvino", "torch", "transformers"])


if __name__ == "__main__":
    main()
