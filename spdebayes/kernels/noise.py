"""Random numbers that vectorise: 64 xoshiro256++ streams side by side (Blackman and Vigna, 2021).

`streams` is flat, 4 * LANES words, with word w of stream i at w * LANES + i: constant offsets let LLVM
prove that the rows differ. Entry i of every row of 64 comes from stream i, so a chain that keeps its
lane keeps its stream. Normals are Box-Muller pairs, within 1e-9 of the exact transform, out to 8.49 sd.
"""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels.bits import as_bits, as_float, wide_vectors
from spdebayes.kernels.compile import inline, kernel
from spdebayes.kernels.vmath import LN2, horner, split_exponent

LANES = 64
ROWS = 4
"""Three words of each stream make four normals."""
BATCH = ROWS * LANES

U = np.uint64
_ONE = 0x3FF0000000000000
# Chebyshev interpolants in z = s**2 of -4 atanh(s)/s for |s| <= 3 - sqrt(8), and of
# sqrt(2) sin(pi s/2)/s and sqrt(2) cos(pi s/2) for |s| <= 1/2.
_LOG = (-0.4723270109493981, -0.5707010307616371, -0.8000076932560805, -1.333333304951078, -4.000000000016716)
_SIN = (2.2373747176766e-4, -0.006620310215088592, 0.11270233130883417, -0.9135311855767483, 2.22144146906957)
_COS = (0.00127792305338827, -0.0295005931926866, 0.3587424281643833, -1.7447160364703773, 1.4142135623059042)


@inline
def _rotate(x: U, k: int) -> U:
    return (x << U(k)) | (x >> U(64 - k))


@inline
def _next(a: U, b: U, c: U, d: U) -> tuple[U, U, U, U, U]:
    """One output, then the new state."""
    c, d, word, shifted = c ^ a, d ^ b, _rotate(a + d, 23) + a, b << U(17)
    return word, a ^ d, b ^ c, c ^ shifted, _rotate(d, 45)


@inline
def _one_to_two(word: U) -> float:
    """Uniform on [1, 2), from the top 52 bits."""
    return as_float((word >> U(12)) | U(_ONE))


@inline
def normal_pair(radial: U, angular: U) -> tuple[float, float]:
    """The top 52 bits of `radial` set the radius and its lowest the half plane; `angular` sets the angle."""
    exponent, mantissa = split_exponent(2 - _one_to_two(radial))
    s = (mantissa - 1) / (mantissa + 1)
    radius = np.sqrt(exponent * (-2 * LN2) + s * horner(_LOG, s * s))
    radius = as_float(as_bits(radius) ^ (radial << U(63)))
    t = _one_to_two(angular) - 1.5
    sin, cos = t * horner(_SIN, t * t), horner(_COS, t * t)  # of half the angle, times sqrt(2)
    return radius * (1 - sin * sin), radius * (sin * cos)


@inline
def normal_batch(streams: Array, out: Array) -> None:
    """Fill out[:BATCH] with standard normals."""
    for i in range(LANES):
        j, k, m = i + LANES, i + 2 * LANES, i + 3 * LANES
        first, a, b, c, d = _next(streams[i], streams[j], streams[k], streams[m])
        second, a, b, c, d = _next(a, b, c, d)
        angles, streams[i], streams[j], streams[k], streams[m] = _next(a, b, c, d)
        out[i], out[j] = normal_pair(first, angles)
        out[k], out[m] = normal_pair(second, angles << U(32))


@kernel
def fill_normal(streams: Array, out: Array) -> None:
    """Standard normals. `out` is flat, and its size a multiple of BATCH."""
    wide_vectors()
    for start in range(0, out.size, BATCH):
        normal_batch(streams, out[start:])


@kernel
def fill_uniform(streams: Array, out: Array) -> None:
    """Uniforms on (0, 1]. `out` is flat, and its size a multiple of LANES."""
    wide_vectors()
    for start in range(0, out.size, LANES):
        row = out[start:]
        for i in range(LANES):
            j, k, m = i + LANES, i + 2 * LANES, i + 3 * LANES
            word, streams[i], streams[j], streams[k], streams[m] = _next(
                streams[i], streams[j], streams[k], streams[m]
            )
            row[i] = 2 - _one_to_two(word)


@kernel
def scratch(size: int) -> Array:
    """Uninitialised room for `size` floats, rounded up to whole batches and aligned to a cache line."""
    size = -(-size // BATCH) * BATCH
    room = np.empty(size + 8)
    skip = (8 - np.int64(room.ctypes.data) // 8 % 8) % 8
    return room[skip : skip + size]


@inline
def scratch_tile(rows: int, lanes: int) -> Array:
    return scratch(rows * lanes)[: rows * lanes].reshape(rows, lanes)
