import numpy as np
import pytest
from scipy import stats

from spdebayes.engine.streams import new_streams
from spdebayes.kernels import noise
from spdebayes.kernels.compile import kernel

# The outputs of the authors' xoshiro256plusplus.c from the state (1, 2, 3, 4).
PUBLISHED = [
    41943041,
    58720359,
    3588806011781223,
    3591011842654386,
    9228616714210784205,
    9973669472204895162,
    14011001112246962877,
    12406186145184390807,
    15849039046786891736,
    10450023813501588000,
]


@kernel
def pairs(radial, angular):
    out = np.empty((2, len(radial)))
    for i in range(len(radial)):
        out[0, i], out[1, i] = noise.normal_pair(radial[i], angular[i])
    return out


def box_muller(radial, angular):
    radius = np.sqrt(-2 * np.log1p(-(radial >> np.uint64(12)).astype(float) / 2**52))
    angle = np.pi * ((angular >> np.uint64(12)) / 2**52 - 0.5 + (radial & np.uint64(1)))
    return radius * np.array([np.cos(angle), np.sin(angle)])


def published_streams():
    return np.repeat(np.arange(1, 5, dtype=np.uint64), noise.LANES)


def normals(steps, modes, tiles):
    out = np.empty((tiles, steps * modes * noise.LANES))
    for streams, row in zip(new_streams(np.random.SeedSequence(0), tiles), out, strict=True):
        noise.fill_normal(streams, row)
    return np.concatenate(out.reshape(tiles, steps, modes, noise.LANES), axis=2)


def test_uniforms_are_the_published_words():
    out = np.empty((10, noise.LANES))
    noise.fill_uniform(published_streams(), out.ravel())
    assert out.T.tolist() == [[1 - (word >> 12) / 2**52 for word in PUBLISHED]] * noise.LANES


def test_normals_are_box_muller_of_the_published_words():
    out = np.empty((3, 4, noise.LANES))
    noise.fill_normal(published_streams(), out.ravel())
    first, second, angles = np.array(PUBLISHED[:9], dtype=np.uint64).reshape(3, 3).T
    expected = np.vstack([box_muller(first, angles), box_muller(second, angles << np.uint64(32))])
    np.testing.assert_allclose(out[:, :, 17].T, expected, rtol=0, atol=1e-9)


def test_the_transform_is_good_to_1e_9_beyond_8_sd():
    radial, angular = np.random.default_rng(0).integers(0, 2**64, (2, 200_000), dtype=np.uint64)
    radial = ~(radial >> (np.arange(len(radial)) % 60).astype(np.uint64))  # ever nearer the far tail
    values = pairs(radial, angular)
    assert np.abs(values - box_muller(radial, angular)).max() < 1e-9
    assert values.max() > 8 and values.min() < -8


def test_the_law_is_normal_out_to_the_tails():
    values = normals(256, 128, 2).ravel()
    edges = np.r_[-np.inf, np.linspace(-4.4, 4.4, 45), np.inf]
    counts = np.histogram(values, edges)[0]
    assert stats.chisquare(counts, len(values) * np.diff(stats.norm.cdf(edges))).pvalue > 1e-6


@pytest.mark.parametrize("axis", range(3), ids=["steps", "modes", "chains"])
@pytest.mark.parametrize("power", [1, 2])
def test_every_pair_along_an_axis_is_uncorrelated(axis, power):
    rows = np.moveaxis(normals(128, 128, 2), axis, 0).reshape(128, -1) ** power
    z = np.corrcoef(rows)[np.triu_indices(128, 1)] * np.sqrt(rows.shape[1])
    assert np.abs(z).max() < 6
    assert abs(z.mean()) * np.sqrt(len(z)) < 5
