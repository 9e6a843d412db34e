"""Prediction intervals: where a new observation at each point is likely to fall."""

from dataclasses import dataclass, replace

import numpy as np

from spdebayes.analysis.bands import Band, in_blocks
from spdebayes.analysis.credible import Credible
from spdebayes.analysis.subject import FunctionModel, Subject, as_matrix
from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError
from spdebayes.engine.hyper import Hyperparameter
from spdebayes.engine.latent.prior import Unknown
from spdebayes.fitting.points import Points
from spdebayes.models.formula.formula_problem import FormulaProblem
from spdebayes.models.formula.groups import GroupTerm
from spdebayes.models.formula.smooths import SmoothTerm
from spdebayes.models.function_data import Data
from spdebayes.models.problem import Curve

_OBSERVATIONS, _MOST_REPEATS = 1 << 23, 16
"""Each draw gives several new observations, as long as all the points together get no more than this."""
_LARGEST_COUNT = 1e12
"""NumPy cannot draw counts of a much larger mean."""
_SIZES = {
    "exposure": ("a number from 0 up", "an exposure of 1"),
    "trials": ("a whole number from 0 up", "one trial"),
    "weights": ("positive", "a weight of 1"),
}
"""What each has to be, and what is assumed without it."""


def _size(problem: FunctionModel, points: Points, key: str) -> Array | None:
    """One column of sizes at the points, if the user gave it."""
    name, table = getattr(problem.settings, key), points.table
    if points.rows is not None:
        fitted = problem.data.weights if key == "weights" else problem.data.exposure
        return None if fitted is None else fitted[points.rows]
    if table is None or len(table.names) == 1 or not table.has(name):
        return None
    values = table.column(name, compact_dates=False).values
    good = values > 0 if key == "weights" else (values >= 0) & ((values % 1 == 0) | (key == "exposure"))
    if not good.all():
        place = table.place(int(good.argmin()))
        raise InputError(f"at, {place}: {name!r} must be {_SIZES[key][0]}; correct it, or remove the row")
    return values


def _estimated_scatter(problem: FunctionModel, x: Array) -> Array | None:
    """If a series model's weights were estimated, the relative variance of the row nearest each point."""
    data = problem.data
    given = 1.0 if problem.settings.weights is None or data.weights is None else data.weights
    if np.allclose(scatter := given / data.weigh(), 1):
        return None
    if problem.likelihood.IS_DISCRETE:
        raise InputError(
            "this run allows for overdispersion by weights, which give no law for a new observation; "
            "fit again with --family negative-binomial or beta-binomial"
        )
    from scipy.spatial import KDTree

    sides = np.diff(problem.window).T
    return scatter[KDTree(data.x / sides).query(x / sides)[1]]


def _draws_of(unknown: Unknown, scalars: Arrays) -> Array | float:
    """(draws, 1), or a fixed number."""
    return scalars[unknown.name][:, None] if isinstance(unknown, Hyperparameter) else unknown


def _fresh_effect(term: GroupTerm, scalars: Arrays, x: Array, noise: Array) -> Array:
    """(draws, points): what a level that was never seen adds to f. `noise` is (effect, draws, 1)."""
    if term.correlation is not None:
        rho = _draws_of(term.correlation, scalars)
        noise = np.array([noise[0], rho * noise[0] + np.sqrt(1 - rho**2) * noise[1]])
    sizes = np.hstack([_draws_of(sd, scalars) * own for sd, own in zip(term.sds, noise, strict=True)])
    return sizes @ (term.effects(x) * term.scales).T


@dataclass(frozen=True, eq=False)
class NewRows:
    """The rows to be observed: their x, and their exposure, trials or weights."""

    problem: FunctionModel
    data: Data
    notes: tuple[str, ...]

    @classmethod
    def of(cls, problem: FunctionModel, points: Points) -> "NewRows":
        if problem.data.y is None:
            raise InputError(
                f"the kind {problem.settings.kind!r} has no response to predict; remove --interval, "
                "and the band is that of the curve"
            )
        assert points.x is not None
        x, sizes, notes = as_matrix(points.x), {}, []
        # The weights of counts are powers of their likelihood, and say nothing of a new row.
        for key in ("exposure", "trials") if problem.likelihood.IS_DISCRETE else ("weights",):
            if (name := getattr(problem.settings, key, None)) is None:
                continue
            sizes["weights" if key == "weights" else "exposure"] = size = _size(problem, points, key)
            if size is None:
                notes.append(
                    f"the intervals are for {_SIZES[key][1]}; for others, give --at a column {name!r}"
                )
        if (scatter := _estimated_scatter(problem, x)) is not None:
            given = sizes.get("weights")
            sizes["weights"] = (1.0 if given is None else given) / scatter
        return cls(problem, Data(x, np.ones(len(x)), **sizes), (*notes,))

    def _disturbance(self, scalars: Arrays, x: Array, draws: int, rng: np.random.Generator) -> Array | float:
        """What new groups and a drift add to f."""
        problem, total = self.problem, np.zeros((draws, 1))
        if not isinstance(problem, FormulaProblem):
            return 0.0
        for term, is_new in Subject(problem).new_groups(x):
            noise = rng.standard_normal((len(term.sds), draws, 1))
            total = total + is_new * _fresh_effect(term, scalars, x, noise)
        for drift in problem.drift.terms:
            assert isinstance(drift, SmoothTerm)
            sd = _draws_of(drift.unknowns["amplitude"], scalars)
            # Under a log link the curve is already the mean over the drift.
            total = (
                total + sd * rng.standard_normal((draws, 1)) - (problem.likelihood.LINK == "log") * sd**2 / 2
            )
        return total

    def _shapes(self, theta: Array, scalars: Arrays, x: Array) -> Arrays:
        """The likelihood's hyperparameters. A lone row has no neighbours for its noise to remember."""
        problem = self.problem
        if isinstance(problem, FormulaProblem):
            shapes = problem.shapes(theta, scalars, x)
        else:
            shapes = {
                name: np.asarray(scalars.get(name, m))[..., None] for name, m in problem.medians.items()
            }
        return {name: values for name, values in shapes.items() if name != "memory"}

    def _observed(self, credible: Credible, part: slice, repeats: int, means: Array) -> Curve:
        """New observations at a stretch of the points. Their expected values go to `means`."""
        data, likelihood = self.data.reordered(np.arange(*part.indices(len(means)))), self.problem.likelihood
        theta, scalars = credible.theta, credible.scalars
        f, shapes = self.problem.latent(theta, data.x), self._shapes(theta, scalars, data.x)
        rng, observed = np.random.default_rng([credible.run.spec.seed, part.start]), []
        for _ in range(repeats):
            mean = likelihood.response(f + self._disturbance(scalars, data.x, len(theta), rng))
            if likelihood.IS_DISCRETE:
                mean = np.minimum(mean, _LARGEST_COUNT)
            with np.errstate(all="ignore"):  # in the log-likelihood of the y that only holds a place
                observed.append(likelihood.rows(data, mean, shapes, rng)[1])
            means[part] += (f if likelihood.LINK == "identity" else mean).mean(0) / repeats
        means[part] *= 1.0 if data.exposure is None else data.exposure
        return Curve("prediction", data.x, np.concatenate(observed, dtype=float))

    def band(self, credible: Credible) -> Band:
        """`mean` is the expected observation, with its exposure or trials. No band is simultaneous."""
        draws, points = len(credible.theta), len(self.data.x)
        repeats, means = int(np.clip(_OBSERVATIONS // (draws * points), 1, _MOST_REPEATS)), np.zeros(points)
        credible.scalars  # noqa: B018  They are read once, before the threads start.
        (band,) = in_blocks(
            lambda part: [self._observed(credible, part, repeats, means)],
            points,
            draws * repeats,
            credible.level,
        )
        if self.problem.likelihood.IS_DISCRETE:
            band = replace(band, lower=np.floor(band.lower), upper=np.ceil(band.upper))
        nothing = np.full(points, np.nan)
        return replace(band, mean=means, simultaneous_lower=nothing, simultaneous_upper=nothing)
