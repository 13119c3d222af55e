"""What code may assume about an array's strides, and the values that tell it the rest."""

from typing import NamedTuple

SMALLEST_STEP, LARGEST_STEP = -1, 4
MOST_CHANNELS = 4


def stored_lanes(lanes: int) -> int:
    """A 3-vector takes the room of four lanes."""
    return 4 if lanes == 3 else lanes


class Layout(NamedTuple):
    """`dense` means C order. `step` is the last axis's stride in elements, if that is small.

    `channels` is the length of the last axis, if it is short and the last two axes are packed; else 0.
    """

    rank: int
    dense: bool = True
    step: int | None = 1
    channels: int = 0

    @property
    def companions(self) -> list[str]:
        """Name the 64-bit values that follow the array's buffer among a kernel's parameters.

        The buffer starts at the array's lowest address. `origin` and the strides count bytes.
        """
        shape = [f"shape{axis}" for axis in range(self.rank)]
        if self.dense:
            return shape if self.rank > 1 else []
        return [*shape, *(f"stride{axis}" for axis in range(self.rank)), "origin"]
