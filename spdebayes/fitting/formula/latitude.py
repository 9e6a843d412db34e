"""What may be chosen for a formula, and the one scale on which its models are compared."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from spdebayes.fitting.formula.candidate import Candidate
from spdebayes.models.formula.settings import FormulaSettings

_FURTHER_PART = 2.0
"""In nats: the prior odds against each part that the plainest model lacks."""
_IN_A_SERIES, _ELSEWHERE = -0.5, 6.0
"""The same for noise that is correlated from row to row, with evenly spaced rows and without. Such a model
holds the one with independent noise, so in a series it gets the benefit of the doubt."""


@dataclass(frozen=True)
class Latitude:
    given: FormulaSettings
    """What the user has fixed."""
    time: str | None = None
    """The column that the rows are in order of, if their noise could be correlated along it."""
    is_regular: bool = False
    """Whether that is evenly spaced."""

    @property
    def chooses_meshes(self) -> bool:
        return not (self.given.modes or self.given.meshes)

    def merit(self, candidate: Candidate) -> float:
        """The logarithm of a model's evidence times its prior odds."""
        chosen, given = candidate.settings, self.given
        parts = (
            (chosen.family != given.family) + (chosen.uneven != given.uneven) + (chosen.drift != given.drift)
        )
        for mesh in (term.mesh for term in candidate.smooths):
            parts += bool(mesh.patches) + bool(mesh.smoothness) + sum(bool(axis.warp) for axis in mesh.axes)
        is_correlated = (chosen.memory, chosen.drift) != (given.memory, given.drift)
        odds = _FURTHER_PART * parts + is_correlated * (_IN_A_SERIES if self.is_regular else _ELSEWHERE)
        return candidate.evidence - odds if candidate.is_admissible else -math.inf


Explanation = Callable[[float], Candidate]
"""It makes a model one step from another, given the evidence below which its fit may be left rough."""
Kind = Callable[[Candidate, Latitude], Iterator[Explanation]]
"""It lists the explanations of one kind."""
