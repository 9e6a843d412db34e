"""A plan's pilots and parts in their folder, and the study that they add up to."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, replace

import msgspec

from spdebayes.analysis.studies.experiment import Experiment, Pilot
from spdebayes.analysis.studies.plan import Part, Plan, Point
from spdebayes.analysis.studies.results import Study
from spdebayes.analysis.studies.tally import tally
from spdebayes.analysis.studies.verdict import Finding, conclude
from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError
from spdebayes.io.study_folder import StudyFolder
from spdebayes.models.constants import bounds_settings


@dataclass(frozen=True, eq=False)
class Archive:
    plan: Plan
    folder: StudyFolder

    def save_pilot(self, point: Point, pilot: Pilot, model: Arrays) -> None:
        self.folder.write(point.pilot_name, dataclasses.asdict(pilot), model)

    def pilot(self, point: Point) -> Pilot | None:
        stored = self.folder.read(point.pilot_name)
        return stored and msgspec.convert(stored[0], Pilot)

    def save_part(self, part: Part, records: Array, failure: str | None) -> None:
        self.folder.write(part.name, {"failure": failure}, {"records": records})

    def part(self, part: Part) -> tuple[Array, str | None] | None:
        stored = self.folder.read(part.name)
        return stored and (stored[1]["records"], stored[0]["failure"])

    def _rebuilt(self, point: Point) -> Experiment:
        """The model again, for the figures that depend on delta."""
        stored = self.folder.read(point.pilot_name)
        model = stored[1] if stored else None
        if not model and point.spec.model.get("kind") == "python":
            raise InputError(
                f"{self.folder.path} lacks the arrays of its model; run `study` into a new folder"
            )
        if not model and (changed := self.folder.changed_inputs()):
            raise InputError(f"another delta needs {changed[0]} as the study saw it, in {self.folder.source}")
        try:
            return Experiment(point, model or None)
        except InputError as error:
            raise InputError(
                f"another delta needs the model again, and its spec is not enough: {error}"
            ) from None

    def _finding(self, point: Point, delta: float | None, missing: list[str]) -> Finding:
        pilot, again, failures = self.pilot(point), None, []
        if delta not in (None, point.delta):
            point = replace(point, delta=bounds_settings({}, delta).delta)
            again = pilot and self._rebuilt(point)
        if pilot is None:
            missing.append(f"{point.pilot_name} ({point})")
        elif again:
            pilot = replace(pilot, theory=again.theory())

        def records() -> Iterator[Array]:
            for part in point.parts():
                if (stored := self.part(part)) is None:
                    missing.append(str(part))
                    continue
                if again and pilot and any(pilot.closed):
                    # Closed forms are kept for one delta only, and are as quick to make again as to read.
                    stored = again.measure(part.replicates, pilot.tuning, lambda: None)
                failures.append(stored[1])
                yield stored[0]

        outcomes = tally(point, pilot, records())
        return Finding(point, pilot, outcomes, next(filter(None, failures), None))

    def conclude(self, delta: float | None = None, partial: bool = False) -> Study:
        missing: list[str] = []
        findings = [self._finding(point, delta, missing) for point in self.plan.points]
        return conclude(self.plan, self.folder.spec, findings, missing, partial)
