"""A latent model's posterior with its hyperparameters held."""

from dataclasses import replace

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.hyper import Values, scores_of
from spdebayes.engine.latent.model import LatentModel
from spdebayes.engine.target import Target
from spdebayes.kernels import varying


def held_target(model: LatentModel, blocks: Array, values: Values) -> Target:
    """The target of u alone, whose outputs are theta and whose evidence is that given the `values`.

    They may also name hidden scores. Whatever they leave out is at its median.
    """
    whole, scalars = model.target(blocks), model.rows.scalars if model.rows else ()
    assert whole.potential is not None
    by_name = dict(values) | {h.name: h.score(values.get(h.name, h.median)) for h in model.prior.free}
    scores = np.array([by_name.get(name, 0.0) for name in model.prior.names])
    modes = model.size - len(scalars)
    last, log_scale = _last_coordinates(whole, scores, scores_of(scalars, values))

    def transform(u: Array) -> Array:
        ends = [np.broadcast_to(v[:, None], (*u.shape[:-2], len(v), u.shape[-1])) for v in (scores, last)]
        return whole.theta(np.concatenate([ends[0], u, ends[1]], axis=-2))

    target = Target(np.zeros(modes), np.ones(modes), transform=transform, lanes=whole.lanes)
    potential = whole.potential.wrap(varying.held, [scores, last], [len(scores)])
    if model.rows is None:  # u is then standard normal, and the potential is minus the log evidence
        return replace(target, log_scale=-float(potential(target.mean)[0]))
    return replace(target, potential=potential, log_scale=log_scale)


def _last_coordinates(whole: Target, scores: Array, wanted: Array) -> tuple[Array, float]:
    """The last u, at which the likelihood's own hyperparameters have the `wanted` scores.

    Those scores are the last coefficients. As the map from u is triangular, they depend on the last u alone.
    The second result turns a density of that u into a density of the scores, and divides it by their prior.
    """
    if not (count := len(wanted)):
        return wanted, 0.0
    points = np.zeros((whole.dimension, count + 1))
    points[: len(scores)], points[-count:, 1:] = scores[:, None], np.eye(count)
    reached = whole.outputs(points)[-count:]
    slopes = reached[:, 1:] - reached[:, :1]
    last = np.linalg.solve(slopes, wanted - reached[:, 0])
    return last, float((wanted @ wanted - last @ last) / 2 - np.linalg.slogdet(slopes)[1])
