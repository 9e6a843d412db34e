"""Small runs, for the tests of run files."""

import numpy as np

MODEL = {"kind": "logcosh", "n": 10, "modes": 5, "prior": "k**-2", "truth": "k**-2", "b": 2.0}
SPDE = {"kind": "spde", "chains": 70, "step": 0.01, "warmup": 3, "thin": 2, "draws": 12}
AUTO = {"chains": 70, "warmup": 4, "draws": 12}


def spec(sampler, **changes):
    return {"seed": 3, "model": MODEL, "sampler": sampler | changes}


def assert_same(one, other):
    for name, array in one.record.arrays.items():
        assert np.array_equal(array, other.record.arrays[name]), name
    assert one.summary.to_dict() == other.summary.to_dict()
    assert np.array_equal(one.summary.mean, other.summary.mean, equal_nan=True)
