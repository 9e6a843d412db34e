"""The shared contract, for the models over functions."""

from tests.models.contract import Contract

SMALL = {"n": 500, "truth": "sin(2*pi*x)", "domain": [0, 1], "modes": 8, "prior": "4*k**-3"}


class TestRegression(Contract):
    MODEL = SMALL | {"kind": "regression", "noise": 0.5}


class TestBinary(Contract):
    MODEL = SMALL | {"kind": "binary"}


class TestCounts(Contract):
    MODEL = SMALL | {"kind": "counts"}


class TestPoints(Contract):
    MODEL = SMALL | {"kind": "points"}


class TestDensity(Contract):
    MODEL = SMALL | {"kind": "density"}


class TestInverse(Contract):
    MODEL = {"kind": "inverse", "n": 100, "noise": 0.1, "prior": "k**-2", "truth": "1/k"} | {
        "forward": [[0.6, 0.3, 0.1], [0.2, 0.5, 0.2], [0.1, 0.2, 0.5], [0.0, 0.1, 0.3]]
    }
