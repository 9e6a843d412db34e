"""`laplace`: how good the Laplace approximation of a run's posterior is, and the evidence."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from spdebayes.analysis.laplace_error.error import LaplaceError, laplace_error, with_hyperparameters
from spdebayes.analysis.laplace_error.gaussians import Hessian, check_hessian
from spdebayes.analysis.run import Run
from spdebayes.core.errors import InputError
from spdebayes.core.limits import MAX_DRAWS
from spdebayes.engine.threads import thread_count
from spdebayes.io.files import PathLike
from spdebayes.models import is_formula
from spdebayes.models.constants import bounds_settings
from spdebayes.workflows.load import load

_FEWEST_DRAWS = 256


def laplace(
    run: Run | PathLike,
    hessian: Hessian = "observed",
    *,
    model: Any = None,
    draws: int | None = None,
    threads: int | None = None,
    processes: int = 1,
) -> LaplaceError:
    """KL(posterior | Gaussian) and the log evidence, from about `draws` further draws of a run's chains.

    The run is left as it is. A file made from a user's model needs `model`: the Model, or "file.py:make".
    """
    if draws is not None and not (isinstance(draws, Integral) and _FEWEST_DRAWS <= draws <= MAX_DRAWS):
        raise InputError(f"draws is {draws!r}; give a whole number between {_FEWEST_DRAWS} and {MAX_DRAWS}")
    run, threads = load(run), thread_count(threads)
    problem, bounds = run.problem(model, processes), bounds_settings(run.spec.bounds)
    if (of_formula := is_formula(run.spec.model)) and hessian == "fisher":
        raise InputError(
            "the Fisher Gaussian is at a known truth, and a formula has none; use the observed Hessian"
        )
    check_hessian(problem, hessian)
    run, seed = replace(run, live=problem), run.spec.sampler_seed
    with problem.blaming(bounds=bounds):
        if (names := [free.name for free in problem.free]) or of_formula:
            if hessian == "fisher":
                keys = " and ".join(f"model.{name}" for name in names)
                raise InputError(f"the Fisher Gaussian needs fixed values; give {keys} a number")
            run.require_converged()
            medians = {name: float(np.median(run.subsample(name))) for name in names}
            if of_formula:
                from spdebayes.analysis.laplace_error.of_formula import formula_error  # it loads kernels

                return formula_error(run, medians, draws, threads)
            return with_hyperparameters(problem, run.sampler(threads=threads), medians, draws, seed, threads)
        sampler = None
        if problem.target().potential is not None:
            if run.kind != "spde":
                run.require_converged()
            # The SPDE's chains are not used, but restoring them checks that this model made them.
            sampler = run.sampler(threads=threads)
        return laplace_error(
            problem, sampler, hessian, draws=draws, bounds=bounds, seed=seed, threads=threads
        )
