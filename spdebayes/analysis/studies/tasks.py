"""The two tasks of a study. They can be sent to any process, which builds a point's model once."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from spdebayes.analysis.studies.experiment import Experiment, Pilot
from spdebayes.analysis.studies.plan import Part, Point
from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError
from spdebayes.engine.threads import single_blas
from spdebayes.io.inputs import note_input, own_ledger
from spdebayes.io.study_folder import Inputs, checksums

_KEPT = 8
_experiments: dict[tuple[str, int], tuple[Experiment, Inputs]] = {}
_lock = threading.Lock()


def _experiment_at(study: str, point: Point) -> tuple[Experiment, Inputs]:
    """A point's model, and the files that it was built from. `study` stands for one call of `study`."""
    key = study, point.index
    if (built := _experiments.get(key)) is None:
        with own_ledger() as ledger:
            experiment = Experiment(point)
        built = experiment, checksums(ledger.inputs, point.spec.folder)
        with _lock:
            _experiments[key] = built
            if len(_experiments) > _KEPT:
                del _experiments[next(iter(_experiments))]
    return built


def first_look(study: str, point: Point) -> tuple[bool, Inputs]:
    """Build a model here, to find a bad spec early: whether threads may share it, and the files it read."""
    experiment, inputs = _experiment_at(study, point)
    for name in inputs:
        note_input(point.spec.folder / name)
    return experiment.thread_safe, inputs


def forget_experiments() -> None:
    with _lock:
        _experiments.clear()


@contextmanager
def _at(study: str, point: Point) -> Iterator[tuple[Experiment, dict[str, str]]]:
    """A point's model, and the files that it has read, to which those of the block are added at its end."""
    try:
        with single_blas(), own_ledger() as ledger:
            experiment, built_from = _experiment_at(study, point)
            inputs = dict(built_from)
            yield experiment, inputs
            inputs |= checksums(ledger.inputs, point.spec.folder)
    except InputError as error:
        raise InputError(f"at {point}: {error}") from None


def run_pilot(study: str, point: Point, go_on: Callable[[], None]) -> tuple[Pilot, Arrays, Inputs]:
    """The pilot; of a user's model, the arrays that describe it without its code; and the files read."""
    with _at(study, point) as (experiment, inputs):
        pilot, model = experiment.pilot(go_on), experiment.problem.observed() if experiment.is_users else {}
    return pilot, model, inputs


def run_part(
    study: str, part: Part, pilot: Pilot, go_on: Callable[[], None]
) -> tuple[Array, str | None, Inputs]:
    with _at(study, part.point) as (experiment, inputs):
        records, failure = experiment.measure(part.replicates, pilot.tuning, go_on)
    return records, failure, inputs
