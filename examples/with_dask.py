"""Kernels on a Dask cluster. They travel by pickle, and each worker compiles for its own CPU.

    python examples/with_dask.py

It needs `dask[array,distributed]`. For a real cluster, give its address to `Client`; workers need only lanecast.
"""

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster

import lanecast as lc

WEIGHTS = (1, 4, 6, 4, 1)
RADIUS = len(WEIGHTS) // 2

levels = lc.Program("""
kernel void posterise(global const uchar *in, global uchar *out) {
    size_t i = get_global_id(0);
    out[i] = (in[i] & 0xe0) + 16;
}""")


@lc.elementwise
def to_bytes(light):
    return lc.convert(255 * lc.sqrt(light), lc.u8, rounding="rte")


@lc.kernel
def blur(image: lc.Array[lc.u8], out: lc.Array[lc.u8]):
    x, y = lc.global_id(0), lc.global_id(1)
    height, width = image.shape
    total = 0
    for dy, across in enumerate(WEIGHTS):
        for dx, down in enumerate(WEIGHTS):
            row, column = lc.clamp(y + dy - RADIUS, 0, height - 1), lc.clamp(x + dx - RADIUS, 0, width - 1)
            total += across * down * image[row, column]
    out[y, x] = (total + 128) >> 8


def blurred(block):
    out = np.empty(block.shape, np.uint8)
    blur[block.shape[::-1]](block, out)
    return out


def posterised(block):
    out = np.empty(block.shape, np.uint8)
    levels.posterise[block.size](np.ascontiguousarray(block), out)
    return out


def main():
    light = da.random.default_rng(0).random((2000, 3000), chunks=(1000, 1000), dtype=np.float32)
    meta = np.empty((0, 0), np.uint8)
    image = light.map_blocks(to_bytes, meta=meta)
    # Each block gets a rim from its neighbours, so the seams are exact.
    image = image.map_overlap(blurred, depth=RADIUS, boundary="none", meta=meta)
    image = image.map_blocks(posterised, meta=meta)
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster):
        result = image.compute()
    whole = posterised(blurred(to_bytes(light.compute())))
    print(f"{image.npartitions} blocks on 2 workers: {np.count_nonzero(result != whole)} pixels differ from one launch")


if __name__ == "__main__":
    main()
