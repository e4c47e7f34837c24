"""What is known of two images that show the same ground."""

from dataclasses import dataclass

from yaop.arrays import Floats


@dataclass(frozen=True, eq=False)
class Overlap:
    """Two images, by id, with the map between their pixels."""

    first: int
    second: int
    transform: Floats
    """2 by 3: takes x, y, 1 in the first image to x, y in the second."""
    shares: tuple[float, float]
    """How much of each image the other one shows too."""
    identical: bool = False
    """Whether the two files have the same bytes."""
