"""What every problem is reduced to: a diagonal Gaussian times exp(-potential)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spdebayes.core.arrays import Array
from spdebayes.engine.hyper import Hyperparameter
from spdebayes.kernels import calls, differences
from spdebayes.kernels.noise import LANES

COSTLY_LANES = 8
"""A target with tiles this narrow is costly, and by default runs only until R-hat is 1.02."""


def _flat(parts: Sequence[ArrayLike]) -> Array:
    return np.concatenate([np.empty(0), *(np.ravel(part) for part in parts)])


@dataclass(frozen=True, eq=False)
class Potential:
    """A compiled potential (see `kernels.calls`) with its data. It holds addresses: never pickle one."""

    data: Array
    layout: Array
    separable: bool = False
    """A sum of one term a mode, so that samplers can accept mode by mode."""
    has_gradient: bool = True
    thread_safe: bool = True
    """False: it is only ever called from the thread that started the run."""
    epsilon: float = 2.0**-52
    """The rounding unit of its arithmetic: a user's model may work in single precision."""
    rough: "Callable[[float], Potential] | None" = None
    """rough(error): a cheaper potential with the same value, whose gradient has that relative error."""
    owner: Any = None
    """Whatever has to stay alive for the addresses to stay good."""

    @classmethod
    def of(
        cls, kernel: Any, data: Sequence[ArrayLike] = (), layout: Sequence[int] = (), **traits: Any
    ) -> "Potential":
        """The potential of a `@kernel`. The parts of `data` are flattened and joined in order."""
        return cls(_flat(data), np.array([calls.address_of(kernel), *layout], dtype=np.int64), **traits)

    def wrap(
        self, kernel: Any, data: Sequence[ArrayLike] = (), layout: Sequence[int] = (), **traits: Any
    ) -> "Potential":
        """A potential whose kernel calls this one; it finds both sets of data with `calls.unwrap`."""
        outer = Potential.of(kernel, [*data, self.data], [0, 2 + len(layout), *layout, *self.layout])
        outer.layout[1] = outer.data.size - self.data.size
        return replace(self, data=outer.data, layout=outer.layout, rough=None, **traits)

    def __call__(self, x: Array, flags: int = calls.VALUE | calls.GRADIENT) -> tuple[Array, Array]:
        """Values (points,) and gradients (dimension, points) at the columns of x, or at one vector."""
        tile = np.array(x if x.ndim == 2 else x.reshape(len(x), -1), dtype=float, order="C")
        gradient, value = np.zeros_like(tile), np.zeros((1, tile.shape[1]))
        flags = flags if self.has_gradient else calls.VALUE
        calls.evaluate(tile, gradient, value, self.data, self.layout, flags)
        return value.reshape(x.shape[1:]), gradient.reshape(x.shape)

    def in_tiles(
        self, x: Array, lanes: int, flags: int = calls.VALUE | calls.GRADIENT
    ) -> tuple[Array, Array]:
        """The same for many points, `lanes` at a time."""
        if x.ndim == 1 or x.shape[1] <= lanes:
            return self(x, flags)
        values, gradients = zip(
            *(self(x[:, i : i + lanes], flags) for i in range(0, x.shape[1], lanes)), strict=True
        )
        return np.concatenate(values), np.concatenate(gradients, axis=1)

    def differenced(self, steps: Array) -> "Potential":
        """The same, with a gradient from central differences of values: two calls for each row."""
        return self.wrap(differences.differenced, [steps], has_gradient=True)

    def hessian_times(self, x: Array, moves: Array, lanes: int, central: bool = True) -> Array:
        """The Hessian at the vector x times each column of `moves`, which are small, from gradients.

        Differences that are not central cost half as much. Where one is not finite it counts as zero.
        """
        ahead = self.in_tiles(x[:, None] + moves, lanes, calls.GRADIENT)[1]
        behind = self.in_tiles(x[:, None] - (moves if central else 0.0), lanes, calls.GRADIENT)[1]
        with np.errstate(all="ignore"):
            return np.nan_to_num((ahead - behind) / (2 if central else 1), copy=False, posinf=0, neginf=0)

    def terms(self, x: Array) -> tuple[Array, Array]:
        """A separable potential's value and derivative in each mode, at points (dimension, points)."""
        tile = np.array(x, dtype=float, order="C")
        gradient, value = np.zeros_like(tile), np.zeros_like(tile)
        calls.evaluate(tile, gradient, value, self.data, self.layout, calls.VALUE | calls.GRADIENT)
        return value, gradient


@dataclass(frozen=True, eq=False)
class Target:
    """The law proportional to N(x; mean, variance) exp(-potential(x)).

    The Gaussian is the prior, times any part of the likelihood that is Gaussian and diagonal.
    """

    mean: Array
    variance: Array
    potential: Potential | None = None
    mobility: Array | None = None
    """Q/n of SPDE (5). Without it the target has no SPDE."""
    log_scale: float = 0.0
    """The log evidence is log_scale + ln E exp(-potential), the mean taken under the Gaussian."""
    transform: Callable[[Array], Array] | None = None
    """The map from x to the outputs, on arrays (..., dimension, points), if it is not the identity."""
    inverse: Callable[[Array], Array] | None = None
    """With a transform: the x of one vector of outputs, or of a point near it that the prior allows."""
    hessian: Callable[[Array], Array] | None = None
    """The potential's Hessian at x, as a matrix or its diagonal. Without it, gradients are differenced."""
    fold: Callable[[Array, Array], Potential] | None = None
    """fold(shift, matrix): the potential of z where x = shift + matrix @ z, if that saves a product."""
    guess: Array | None = None
    """Where the search for the MAP starts, if not at the mean."""
    lanes: int = LANES
    """Chains in a tile. An expensive potential chooses fewer."""
    symmetric: bool = False
    """The law is unchanged by the sign of each coordinate, so modes may be bimodal."""

    one_mode: bool = False
    """The model vouches that the law has one mode and no long tail, so that nothing searches for them."""
    named: tuple[Hyperparameter, ...] = ()
    """The outputs are theta, and then the scores of these."""
    prior_variance: Array | None = None
    """Of the centred prior, where the Gaussian is more than the prior. Only `start = "prior"` needs it."""

    @property
    def dimension(self) -> int:
        return len(self.mean)

    def guessing(self, x: Array) -> "Target":
        return replace(self, guess=x)

    def prior_draws(self, normals: Array) -> Array:
        """Draws x from the prior, given standard normals (dimension, points)."""
        if self.prior_variance is not None:
            return np.sqrt(self.prior_variance)[:, None] * normals
        return self.mean[:, None] + np.sqrt(self.variance)[:, None] * normals

    def outputs(self, x: Array) -> Array:
        """Of points (..., dimension, points), or of one vector."""
        if self.transform is None:
            return x
        return self.transform(x[:, None])[:, 0] if x.ndim == 1 else self.transform(x)

    def theta(self, x: Array) -> Array:
        """The outputs without the scores."""
        outputs, end = self.outputs(x), -len(self.named) or None
        return outputs[:end] if x.ndim == 1 else outputs[..., :end, :]
