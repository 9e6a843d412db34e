"""A series at nodes that come in mirror pairs, on packs, for half the work of a matrix product.

Functions of even index are the same at both nodes of a pair, and those of odd index change sign. So with
E and O the sums over each kind at the first node, the pair's values are E + O and E - O.
"""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import inline, kernel
from spdebayes.kernels.packs import load, repeat, store

U = np.uint64  # an unsigned index needs no test for wrapping round
BLOCK = 8
"""Outputs summed together. Both the functions and the nodes are padded to a multiple of this."""


def tables(design: Array) -> tuple[Array, Array]:
    """For `product`, from the design (pairs, functions) at each pair's first node: to the nodes, and back."""
    padded = np.pad(design, [(0, -len(design) % (BLOCK // 2)), (0, -design.shape[1] % BLOCK)])
    parts = padded.reshape(len(padded), -1, 2)
    blocked = [part.reshape(-1, BLOCK // 2, *part.shape[1:]) for part in (parts, parts.transpose(1, 0, 2))]
    return blocked[0].transpose(0, 2, 1, 3).ravel(), blocked[1].transpose(0, 2, 1, 3).ravel()


@inline
def _put(out: Array, at: int, step: int, even: Array, odd: Array, mixed: bool) -> None:
    store(out, at, even + odd if mixed else even)
    store(out, at + step, even - odd if mixed else odd)


@kernel
def product(
    table: Array,
    width: int,
    source: Array,
    inputs: tuple[int, int, int],
    out: Array,
    outputs: tuple[int, int, int],
    mixed: bool,
) -> None:
    """Multiply packs by a table made for `width` inputs. `inputs` and `outputs` are (start, step, count).

    Even and odd outputs sum over even and odd inputs; if `mixed`, each pair then becomes its sum and its
    difference. An odd count of inputs is rounded up.
    """
    wide_vectors()
    first, stride, count = inputs
    start, step, wanted = outputs
    for block in range(-(-wanted // BLOCK)):
        e0 = e1 = e2 = e3 = o0 = o1 = o2 = o3 = repeat(0.0)
        for j in range((count + 1) // 2):
            even, odd = load(source, first + 2 * j * stride), load(source, first + (2 * j + 1) * stride)
            i = (block * (width // 2) + j) * BLOCK
            e0, o0 = e0 + table[U(i)] * even, o0 + table[U(i + 1)] * odd
            e1, o1 = e1 + table[U(i + 2)] * even, o1 + table[U(i + 3)] * odd
            e2, o2 = e2 + table[U(i + 4)] * even, o2 + table[U(i + 5)] * odd
            e3, o3 = e3 + table[U(i + 6)] * even, o3 + table[U(i + 7)] * odd
        at = start + block * BLOCK * step
        _put(out, at, step, e0, o0, mixed)
        _put(out, at + 2 * step, step, e1, o1, mixed)
        _put(out, at + 4 * step, step, e2, o2, mixed)
        _put(out, at + 6 * step, step, e3, o3, mixed)


@inline
def mix(packs: Array, start: int, step: int, count: int) -> None:
    """Turn each pair into its sum and its difference."""
    for j in range(count // 2):
        at = start + 2 * j * step
        _put(packs, at, step, load(packs, at), load(packs, at + step), True)
