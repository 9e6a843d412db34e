"""`init`: a commented spec to start from."""

from spdebayes.models import family

_SAMPLER = """
# Everything below is optional: what is left out is chosen so that the answer is right.
[sampler]
# kind = "auto"      # auto, spde (the paper's equation, in its own time), pcn, mala, hmc
# ess = 2000         # run until this effective sample size is reached,
# max_time = 600     # or for at most this many seconds
# chains = 128
# draws = 100        # a fixed length instead

[output]
# modes = 8          # leading coefficients stored; by default all

[study]              # read by `spdebayes study` alone
n = [100, 1000, 10000]
replicates = 400
delta = 0.05
"""


def init(kind: str) -> str:
    """The text of a spec for this kind of model, which runs as it is."""
    return f"seed = 1\n\n{family(kind).TEMPLATE.strip()}\n{_SAMPLER}"
