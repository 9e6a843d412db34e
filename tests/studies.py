"""Small specs for the tests of studies."""

LINEAR = {"kind": "linear", "prior": "k**-2", "noise": "k**-2", "truth": "k**-2"}
LOGCOSH = {"kind": "logcosh", "prior": "k**-2", "b": "k**(-2/3)", "truth": "k**-2", "modes": 16}
VOLTERRA = {"kind": "linear", "prior": "k**-3", "forward": "1/k", "truth": "k**-1.5"}
BINARY = {"kind": "binary", "modes": 32, "prior": "4*k**-3", "truth": "cos(pi*x)"}
SPEC_FILE = """\
[model]
kind = "logcosh"
prior = "k**-2"
truth = "k**-2"
modes = 16

[study]
n = [100, 1000]
replicates = 32
delta = 0.2
"""


def spec_of(model, n=(100, 1000), replicates=32, seed=0, **study):
    return {"seed": seed, "model": model, "study": {"n": list(n), "replicates": replicates, **study}}


def standard_error(interval):
    """Of an estimate, from its 95% interval."""
    return (interval.upper - interval.lower) / 3.92
