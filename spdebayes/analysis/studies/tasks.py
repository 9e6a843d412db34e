"""The two tasks of a study. They can be sent to any process, which builds a point's model once."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from spdebayes.analysis.studies.experiment import Experiment, Pilot
from spdebayes.analysis.studies.plan import Part, Point
from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError
from spdebayes.engine.threads import single_blas

_KEPT = 8
_experiments: dict[tuple[str, int], Experiment] = {}
_lock = threading.Lock()


def experiment_at(study: str, point: Point) -> Experiment:
    """`study` stands for the spec and the content of its files."""
    key = study, point.index
    if (experiment := _experiments.get(key)) is None:
        experiment = Experiment(point)
        with _lock:
            _experiments[key] = experiment
            if len(_experiments) > _KEPT:
                del _experiments[next(iter(_experiments))]
    return experiment


def forget_experiments() -> None:
    with _lock:
        _experiments.clear()


@contextmanager
def _at(point: Point) -> Iterator[None]:
    try:
        with single_blas():
            yield
    except InputError as error:
        raise InputError(f"at {point}: {error}") from None


def run_pilot(study: str, point: Point, go_on: Callable[[], None]) -> tuple[Pilot, Arrays]:
    """The pilot and, of a user's model, the arrays that describe it without its code."""
    with _at(point):
        experiment = experiment_at(study, point)
        return experiment.pilot(go_on), experiment.problem.observed() if experiment.is_users else {}


def run_part(study: str, part: Part, pilot: Pilot, go_on: Callable[[], None]) -> tuple[Array, str | None]:
    with _at(part.point):
        return experiment_at(study, part.point).measure(part.replicates, pilot.tuning, go_on)
