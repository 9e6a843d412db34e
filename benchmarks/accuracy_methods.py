"""The contestants of `accuracy`. Each gives a record of its scores for each replicate of a case."""

import contextlib
import signal
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import spdebayes
from benchmarks.accuracy_cases import GRID_POINTS, ROUGH, Case, Sample
from benchmarks.rscript import with_mgcv

Record = dict[str, Any]
STOPPED, CRASHED = -1, 1
"""Statuses beside the command's own 0, 2 and 3."""
_KINDS = {"gauss": "regression", "binary": "binary", "poisson": "counts", "density": "density"}
_FAMILIES = {"gauss": "gaussian()", "binary": "binomial()", "poisson": "poisson()"}
_BASES = {"gam": "tp", "ad": "ad"}
_GAM = """
do.call(rbind, lapply(split(d, d$rep), function(one) {{
  cpu <- sum(system.time(g <- gam(y ~ s(x, k = 40, bs = "{basis}"), {family}, one, method = "REML"))[1:2])
  p <- predict(g, data.frame(x = seq(min(one$x), max(one$x), length = {points})), se.fit = TRUE)
  at <- function(z) g$family$linkinv(p$fit + z * p$se.fit)
  data.frame(rep = one$rep[1], cpu = cpu, mean = at(0), lower = at(-1.96), upper = at(1.96))
}}))
"""


class _TooSlow(BaseException):
    """No handler of errors inside a fit may catch it."""


@contextlib.contextmanager
def _limited(seconds: float) -> Iterator[None]:
    def stop(*_: object) -> None:
        raise _TooSlow

    signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _fitted(sample: Sample) -> Record:
    """A fit that is not reliable is scored by its unchecked band."""
    columns = {"x": sample.x} | ({} if sample.y is None else {"y": sample.y, "at": sample.grid})
    fit = spdebayes.fit(_KINDS[sample.case.family], threads=1, **columns)
    record = {"status": 0 if fit.reliable else 3, "why": " | ".join(fit.reasons + fit.findings)}
    record |= {"notes": list(fit.notes), "modes": fit.modes}
    with contextlib.suppress(spdebayes.UnreliableError):
        band = fit.unchecked_band()
        curves = band.mean, band.lower, band.upper
        record |= sample.score(
            *(sample.on_grid(np.ravel(band.x), c) if sample.y is None else c for c in curves)
        )
    return record


def ours(case: Case, replicate: int, most_seconds: float) -> Record:
    """`fit` with its defaults, on one thread. It stops after so many seconds of CPU, unless that is 0."""
    sample, start = case.sample(replicate), time.process_time()
    try:
        with _limited(most_seconds):
            record = _fitted(sample)
    except _TooSlow:
        record = {"status": STOPPED, "why": f"stopped after {most_seconds:g} s of CPU"}
    except Exception as error:  # one fit's failure is a result, and must not end the others
        record = {"status": 2 if isinstance(error, spdebayes.InputError) else CRASHED, "why": repr(error)}
    return {
        "case": str(case),
        "rep": replicate,
        "method": "spdebayes",
        "cpu": time.process_time() - start,
    } | record


def _kernel_estimates(sample: Sample) -> Iterator[Record]:
    """With Scott's bandwidth, and with the improved Sheather-Jones one where it has a solution."""
    from KDEpy import FFTKDE

    yield {"method": "scipy"} | sample.score(stats.gaussian_kde(sample.x)(sample.grid))
    with contextlib.suppress(ValueError):
        yield {"method": "isj"} | sample.score(sample.on_grid(*FFTKDE(bw="ISJ").fit(sample.x).evaluate(4096)))


def _splines(case: Case, samples: dict[int, Sample]) -> Iterator[Record]:
    table = pd.concat(pd.DataFrame({"rep": rep, "x": s.x, "y": s.y}) for rep, s in samples.items())
    for method in _BASES if case.truth in ROUGH else ["gam"]:
        code = _GAM.format(basis=_BASES[method], family=_FAMILIES[case.family], points=GRID_POINTS)
        for rep, band in with_mgcv(code, table).groupby("rep"):
            scores = samples[rep].score(*band[["mean", "lower", "upper"]].to_numpy().T)
            yield {"rep": int(rep), "method": method, "cpu": band.cpu.iloc[0]} | scores


def rivals(case: Case, replicates: Sequence[int]) -> list[Record]:
    """Two kernel estimates of a density. For a curve `gam`, and its adaptive smoother if that is rough."""
    samples = {rep: case.sample(rep) for rep in replicates}
    kernels = ({"rep": rep} | each for rep, sample in samples.items() for each in _kernel_estimates(sample))
    return [
        {"case": str(case)} | record for record in (kernels if case.is_density else _splines(case, samples))
    ]
