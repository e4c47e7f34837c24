"""The one place that imports ultralytics, whose import changes the whole process.

It would look for the network, install packages, print on standard output, set every library to one thread, and patch
Pillow so that a damaged picture starts an installation.
"""

import os
from unittest import mock

import cv2
import numpy as np
import PIL.Image
import torch  # noqa: F401  Loaded first, so that it has counted its threads.

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
_threads = cv2.getNumThreads()
with mock.patch.dict(os.environ), mock.patch.object(PIL.Image, "open", PIL.Image.open), np.printoptions():
    import ultralytics
    from ultralytics.nn.modules import C3, SPPF, Conv, GhostConv
cv2.setNumThreads(_threads)

__all__ = ["C3", "SPPF", "Conv", "GhostConv", "ultralytics"]
