"""Train Ultralytics' own YOLOv5 from scratch with its own trainer and defaults, as the peer of ours.

python -m benchmarks.ultralytics_trainer DATASET --minutes 45 --size s --image-px 320 -o runs/ultralytics
"""

import argparse
import os
import shutil
from pathlib import Path

import matplotlib

import yaop


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--minutes", type=float, required=True, help="of its training loop; its start-up is free")
    parser.add_argument("--size", choices="nsm", default="s")
    parser.add_argument("--image-px", type=int, default=640)
    parser.add_argument("--workers", type=int, default=8)
    arguments = parser.parse_args()
    folder = arguments.output.resolve()
    yaop.export_dataset(arguments.dataset, folder / "data", format="yolo")
    # It downloads a font for its plots unless its settings folder has one.
    (folder / "Ultralytics").mkdir()
    shutil.copy(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), folder / "Ultralytics" / "Arial.ttf")
    os.environ["YOLO_CONFIG_DIR"] = str(folder)

    import torch

    from yaop.detectors.networks.ultralytics_import import ultralytics

    threads = torch.get_num_threads()
    model = ultralytics.YOLO(f"yolov5{arguments.size}.yaml")
    # Left alone it keeps a core free, and on two cores that would halve its speed.
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(threads))
    # Copying its log into each checkpoint is all that it needs polars for.
    model.add_callback("on_train_start", lambda trainer: setattr(trainer, "read_results_csv", dict))
    model.train(
        data=folder / "data" / "data.yaml",
        time=arguments.minutes / 60,
        imgsz=arguments.image_px,
        workers=arguments.workers,
        project=folder,
        pretrained=False,
        cache="ram",
        plots=False,
        # Its check of float16 downloads a model, and it has no half precision for a CPU.
        amp="bf16" if torch.cuda.is_available() else False,
    )


if __name__ == "__main__":
    main()
