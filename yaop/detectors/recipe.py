"""The fields of a recipe. docs/training.md explains each one, and `recipes/` holds the shipped values.

`model_folder.start_digest` hashes the names of these classes and fields, so they must not be renamed.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from yaop.fusion.methods import Method

Fraction = Annotated[float, Meta(ge=0, le=1)]
FusionIou = Annotated[float, Meta(gt=0, lt=1)]
Count = Annotated[int, Meta(ge=1, le=100_000)]
BoxLoss = Literal["ciou", "eiou", "siou"]
Attention = Literal["none", "se", "cbam", "ca"]


class RecipeSection(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of a TOML file, in which a misspelt key is an error."""


class FixedBoxSettings(RecipeSection, frozen=True, kw_only=True, tag_field="kind", tag="fixed-box"):
    """The baseline that predicts the training set's median box, whatever the image shows."""


class YoloSettings(RecipeSection, frozen=True, kw_only=True, tag_field="kind", tag="yolov5"):
    """Anchor-based YOLOv5, with the options that turn it into CDCS-YOLO."""

    size: Literal["n", "s", "m"] = "s"
    anchors: Literal["kmeans", "default"] = "kmeans"
    ghost: bool = False
    deformable: bool = False
    attention: Attention = "none"
    box_loss: BoxLoss = "ciou"
    label_smoothing: Fraction = 0.0


class DetrSettings(RecipeSection, frozen=True, kw_only=True, tag_field="kind", tag="detr"):
    """DETR on a ResNet."""

    pretrained: str = "facebook/detr-resnet-50"
    """A name on the Hub or a folder. If it is empty, the training starts from random weights."""
    backbone: Literal["resnet18", "resnet50"] = "resnet50"
    queries: Annotated[int, Meta(ge=1, le=1000)] = 100
    heads: Literal[1, 2, 4, 8, 16] = 8
    layers: Annotated[int, Meta(ge=1, le=24)] = 6
    """The encoder and the decoder each have this many layers."""
    dropout: Fraction = 0.1
    frozen_stages: Annotated[int, Meta(ge=0, le=4)] = 1


class ScarpSettings(RecipeSection, frozen=True, kw_only=True, tag_field="kind", tag="scarp"):
    """A dense head on a pretrained backbone."""

    backbone: Literal["dinov2", "resnet18"] = "dinov2"
    pretrained: str = "facebook/dinov2-small"
    """A name on the Hub or a folder. If it is empty, the training starts from random weights."""
    blocks: Annotated[int, Meta(ge=3, le=12)] = 9
    frozen_blocks: Annotated[int, Meta(ge=0, le=12)] = 1
    tuned: Literal["all", "attention"] = "all"
    """Which weights of the other blocks learn. `blocks`, `frozen_blocks` and `tuned` apply only to DINOv2."""
    outlines: bool = True
    """Whether it learns to draw outlines, if any training label has one."""


class FusionSettings(RecipeSection, frozen=True, kw_only=True, tag_field="kind", tag="fusion"):
    """Several detectors whose boxes are fused."""

    members: Annotated[tuple[str, ...], Meta(min_length=2)]
    """Each member is a recipe to train, or an existing model."""
    method: Method = "wbf"
    iou: FusionIou | None = None
    """Boxes that overlap by more than this IoU are fused. If it is None, it is chosen on the validation images."""
    cut: Fraction | None = None
    """Boxes below this confidence are dropped before fusion, and no threshold applies afterwards. If it is None, all
    boxes are fused, and a confidence threshold is chosen on the validation images.
    """


class Training(RecipeSection, frozen=True, kw_only=True):
    """The schedule and the optimiser."""

    image_px: Annotated[int, Meta(ge=64, le=4096, multiple_of=32)] = 640
    label_px: Annotated[int, Meta(ge=1, le=4096)] | None = None
    """If this is set, a smaller input than `image_px` is used where the median label would still be this wide."""
    epochs: Count = 200
    batch: Count = 16
    empty_share: Annotated[float, Meta(gt=0, le=1)] = 1.0
    """Images with no landslide are at most this fraction of those that are drawn."""
    optimizer: Literal["adam", "adamw", "muon"] = "adamw"
    rate: Annotated[float, Meta(gt=0, le=1)] = 0.001
    backbone_factor: Fraction = 1.0
    """The backbone's learning rate, as a fraction of `rate`."""
    decay: Fraction = 0.0005
    momentum: Annotated[float, Meta(ge=0, lt=1)] = 0.9
    clip_norm: Annotated[float, Meta(gt=0)] = 10.0
    frozen_share: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    """When fine-tuning, the backbone is frozen for this fraction of the schedule, and `frozen_rate` applies."""
    frozen_rate: Annotated[float, Meta(gt=0, le=1)] = 0.01


class Augmentation(RecipeSection, frozen=True, kw_only=True):
    """The probability or the maximum size of each random change to an image. The defaults change nothing."""

    mosaic: Fraction = 0.0
    mixup: Fraction = 0.0
    plain_share: Fraction = 0.2
    """Mosaic and mixup are turned off for this last fraction of the schedule."""
    scale: Annotated[float, Meta(ge=0, le=0.9)] = 0.0
    translate: Annotated[float, Meta(ge=0, le=0.5)] = 0.0
    rotate_deg: Annotated[float, Meta(ge=0, le=45)] = 0.0
    flip: Fraction = 0.0
    turn: Fraction = 0.0
    """The probability of a random number of quarter turns. A view that is known to be oblique is never turned."""
    spin: Fraction = 0.0
    """The probability of a rotation by any angle. It needs outlines, from which the boxes are made tight again."""
    hsv: Fraction = 0.0
    brightness: Fraction = 0.0
    noise: Fraction = 0.0


NetworkSettings = YoloSettings | DetrSettings | ScarpSettings


class Recipe(RecipeSection, frozen=True, kw_only=True):
    """How to train one detector, with a preset and any changes already applied."""

    name: str
    preset: str
    model: NetworkSettings | FixedBoxSettings | FusionSettings
    training: Training = Training()
    augmentation: Augmentation = Augmentation()
    members: dict[str, dict[str, Any]] = {}
    """Changes to the recipes of a fusion's members, by member name. Those under `all` apply to every member."""
