"""Brings a launch's arrays from the GPU, for the race check and the profile, which run on the host."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.arguments import Binder, Plain
from ..core.device_arrays import StandIns, moved, packed
from . import devices, driver


def fetched(binder: Binder, arguments: Sequence[Any]) -> list[Plain]:
    """Return the plain arguments, with a copy in place of each array on a GPU. The copies overlap as the arrays do."""
    stand_ins = StandIns(arguments)
    starts, size = packed(stand_ins.runs)
    room = np.empty(size, np.uint8)
    gpus = [devices.device(driver.ordinal_of(view)) for view in stand_ins.views.values()]
    for gpu in dict.fromkeys(gpus):
        gpu.synchronize()
    for (low, high), start in zip(stand_ins.runs, starts, strict=True):
        with gpus[0].current():
            driver.call("cuMemcpyDtoH", room.ctypes.data + start, low, high - low)

    def here(plain: Plain) -> Plain:
        if isinstance(plain, np.ndarray) and plain.size and (address := stand_ins.address(plain)):
            return room[moved(address, stand_ins.runs, starts) :][: plain.size]
        return plain

    return list(map(here, binder.bind(stand_ins.arguments)))
