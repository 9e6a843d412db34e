"""`compare`: which of several fits of the same data predicts best."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from spdebayes.analysis.ranking import Ranking, rank
from spdebayes.analysis.run import Run
from spdebayes.core.errors import InputError
from spdebayes.io.inputs import own_ledger
from spdebayes.workflows.load import load


def _opened(given: Any) -> Run:
    run = load(getattr(given, "run", given))
    return replace(run, live=run.problem())


def _named(runs: list[Run]) -> dict[str, Run]:
    """By file, or else by formula. Runs that would share a name are numbered."""
    names = [str(run.path or run.spec.model.get("formula") or run.model) for run in runs]
    return {
        name if names.count(name) == 1 else f"{name} ({number})": run
        for number, (name, run) in enumerate(zip(names, runs, strict=True), 1)
    }


@own_ledger()
def compare(*runs: Any) -> Ranking:
    """Rank fits, runs or run files of the same data by leave-one-out cross-validation, the best first.

    They may also be given as one list, or as one dict whose keys name them.
    """
    given = runs[0] if len(runs) == 1 and isinstance(runs[0], Mapping | list | tuple) else runs
    if len(given) < 2:
        raise InputError(f"`compare` needs two or more runs of the same data, and got {len(given)}")
    if isinstance(given, Mapping):
        return rank({str(name): _opened(run) for name, run in given.items()})
    return rank(_named([_opened(run) for run in given]))
