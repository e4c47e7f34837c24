"""HDL-WBF as a user would put it together: the stock YOLOv5s and DETR predictors, and ensemble-boxes."""

import numpy as np
import torch
from ensemble_boxes import weighted_boxes_fusion
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from yaop.detectors.networks.ultralytics_import import ultralytics

DETR = "facebook/detr-resnet-50"


class StockHdlWbf:
    """YOLO has random weights, so it finds nothing and its suppression is free, which favours it."""

    def __init__(self, yolo_px, detr_px):
        self.yolo, self.yolo_px = ultralytics.YOLO("yolov5s.yaml"), yolo_px
        size = {"shortest_edge": detr_px, "longest_edge": detr_px}
        self.processor = AutoImageProcessor.from_pretrained(DETR, size=size)
        self.detr = AutoModelForObjectDetection.from_pretrained(DETR).eval()
        self.threads = torch.get_num_threads()

    @torch.inference_mode()
    def __call__(self, pixels):
        """The fused boxes of one RGB image, as shares of its sides, and their scores."""
        first = self.yolo.predict(pixels[..., ::-1], imgsz=self.yolo_px, device="cpu", verbose=False)[0].boxes
        # Ultralytics leaves PyTorch with one thread, which would be unfair to DETR.
        torch.set_num_threads(self.threads)
        outputs = self.detr(**self.processor(pixels, return_tensors="pt"))
        second = self.processor.post_process_object_detection(outputs, threshold=0.05)[0]
        boxes = [first.xyxyn.numpy(), second["boxes"].numpy().clip(0, 1)]
        scores = [first.conf.numpy(), second["scores"].numpy()]
        return weighted_boxes_fusion(boxes, scores, [np.zeros(len(each)) for each in scores], iou_thr=0.5)[:2]
