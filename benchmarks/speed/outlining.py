"""The outline assistant beside stock SAM 2.1 tiny, on true boxes of real images."""

import time
from itertools import islice
from statistics import mean, median

import numpy as np
import torch
from transformers import Sam2Model, Sam2Processor

from benchmarks.outlines import float32_assistant, true_boxes
from benchmarks.speed.timing import arguments, table, write_results
from yaop.curation.outlining.sam import default_folder
from yaop.detectors.networks.transformers_loading import load_pretrained
from yaop.geometry.tracing import filled

SETS = {"bijie/train": 8, "sichuan": 8, "hokkaido": 24}
METHOD = """
Stock SAM is transformers' own processor and model at 1,024 px. It embeds each image once, takes that image's boxes in
one batch, and returns a mask for each. yaop's time also covers tracing the outline. Both run in float32 on the CPU,
after one image that is not counted, and neither time includes loading the model. A further prompt is the same box with
a click in it, and its time is the median. Small landslides need crops, so yaop gains least on images with many of them.
[Outlines](../../../docs/outlines.md) has the accuracy on whole sets.
"""


class Stock:
    """SAM as its model card uses it."""

    def __init__(self) -> None:
        folder = str(default_folder())
        self.model, self.processor = load_pretrained(Sam2Model, folder), load_pretrained(Sam2Processor, folder)

    @torch.no_grad()
    def masks(self, pixels: np.ndarray, boxes: list[tuple]) -> np.ndarray:
        """Return a mask for each box."""
        inputs = self.processor(images=pixels, input_boxes=[list(map(list, boxes))], return_tensors="pt")
        logits = self.model(**inputs, multimask_output=False).pred_masks
        return self.processor.post_process_masks(logits, inputs["original_sizes"])[0][:, 0].numpy()


def timed(work, *given, **options) -> tuple[object, float]:
    """Return a call's result and its seconds."""
    start = time.perf_counter()
    return work(*given, **options), time.perf_counter() - start


def row(name: str, cases: list[tuple], stock: Stock, sam) -> list[object]:
    """Time both on the same boxes."""
    images: dict[int, list[tuple]] = {}
    for case in cases:
        images.setdefault(id(case[0]), []).append(case)
    stock_s, own_s, further_s, stock_iou, own_iou = 0.0, 0.0, [], [], []
    for of_image in images.values():
        masks, seconds = timed(stock.masks, of_image[0][0], [box for _, box, _ in of_image])
        stock_s += seconds
        for (pixels, box, true), mask in zip(of_image, masks, strict=True):
            outline, seconds = timed(sam.outline, pixels, box)
            own_s += seconds
            further_s.append(timed(sam.outline, pixels, box, inside=[outline.point_on_surface().coords[0]])[1])
            for scores, found in ((stock_iou, mask), (own_iou, filled(outline, *true.shape))):
                scores.append((found & true).sum() / (found | true).sum())
    times = f"{stock_s / len(images):.2f}", f"{own_s / len(images):.2f}", f"{stock_s / own_s:.1f}×"
    accuracy = f"{mean(stock_iou):.2f}", f"{mean(own_iou):.2f}"
    return [f"`{name}`", len(images), len(cases), *times, f"{median(further_s):.3f}", *accuracy]


def main() -> None:
    """Write the page of results."""
    data, stock, sam = arguments(__doc__).parse_args().data, Stock(), float32_assistant()
    blank = np.zeros((224, 224, 3), np.uint8)
    stock.masks(blank, [(50, 50, 150, 150)]), sam.outline(blank, (50, 50, 150, 150))
    rows = [row(name, list(islice(true_boxes(data / name), most)), stock, sam) for name, most in SETS.items()]
    header = ["Set", "Images", "Boxes", "Stock, s per image", "yaop, s per image", "Speed-up", "Further prompt, s"]
    results = table([*header, "Stock's mean IoU", "yaop's mean IoU"], rows)
    write_results("outlining", "The outline assistant", METHOD, results, packages=["torch", "transformers"])


if __name__ == "__main__":
    main()
