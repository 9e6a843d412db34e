"""Seeds, and memory for tiles."""

import math

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels.noise import LANES


def child(seed: np.random.SeedSequence, *key: int) -> np.random.SeedSequence:
    """An independent seed named by `key`. Unlike `spawn`, it does not depend on earlier calls."""
    return np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, *key))


def aligned(shape: tuple[int, ...]) -> Array:
    """Zeros that start on a cache line: a vector that straddles two costs twice as much to store."""
    size = math.prod(shape)
    room = np.zeros(size + 8)
    skip = -room.ctypes.data % 64 // 8
    return room[skip : skip + size].reshape(shape)


def new_streams(seed: np.random.SeedSequence, tiles: int) -> Array:
    """Generator states (tile, 4 * LANES). A tile's streams do not depend on how many tiles follow it."""
    streams = aligned((tiles, 4 * LANES)).view(np.uint64)
    streams[:] = np.random.PCG64DXSM(seed).random_raw(streams.shape)
    return streams
