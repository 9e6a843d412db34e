"""What a latent Gaussian model declares, and the target that `kernels.latent.whitened` makes of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.limits import require_memory
from spdebayes.engine.hyper import Hyperparameter
from spdebayes.engine.latent.design import Design
from spdebayes.engine.latent.prior import Log, Prior
from spdebayes.engine.target import Potential, Target
from spdebayes.kernels.calls import address_of
from spdebayes.kernels.latent import rows, whitened
from spdebayes.kernels.latent.sections import joined
from spdebayes.kernels.packs import WIDTH

_LAW_COST = 25
"""The operations that a row's law takes for each predictor."""


@dataclass(frozen=True, eq=False)
class Squares:
    """In minus a Gaussian log-likelihood: weight * sum(factors * (response - design @ theta)**2) / 2."""

    weight: Log
    design: Design
    factors: Array
    response: Array


@dataclass(frozen=True, eq=False)
class Rows:
    """Independent rows. Each has a mean predictor, and perhaps others that set the shape of its law."""

    design: Design
    offsets: Array
    """(predictor, row)."""
    observed: Array
    """(column, row): what the law needs to know of each row."""
    law: Any
    """A kernel of the signature `kernels.latent.rows.LAW`."""
    guess: Array
    """For each row, a first predictor that suits it alone, without its offset."""
    power: float = 1.0
    """The likelihood is raised to it."""
    scalars: tuple[Hyperparameter, ...] = ()
    """The last coefficients are the scores of these."""

    def potential(self) -> Potential:
        (runs, starts, values), head = self.design.packed, [address_of(self.law, rows.LAW), self.design.rows]
        data, layout = joined([head, runs, starts], [values, self.offsets, self.observed, self.power])
        return Potential(data, np.append(address_of(rows.likelihood), layout))


class LatentModel:
    """A prior, and a likelihood that is either `Rows` or a sum of `Squares`.

    `normaliser` is the rest of minus the log-likelihood.
    """

    def __init__(self, prior: Prior, likelihood: Rows | Sequence[Squares], normaliser: Log) -> None:
        self.prior, self.size, self.normaliser = prior, prior.size, normaliser
        self.rows = likelihood if isinstance(likelihood, Rows) else None
        self.squares = () if isinstance(likelihood, Rows) else likelihood
        self.named = (*prior.free, *(self.rows.scalars if self.rows else ()))
        owners = prior.weights([term.weight for term in self.squares] or [Log()])
        weights, below, beside, values = self.entries = prior.entries()
        self.first = np.append(np.arange(self.size), 0)
        np.minimum.at(self.first, below, beside)
        for design in [self.rows.design] if self.rows else [term.design for term in self.squares]:
            rows.widen(design.packed, design.rows, 1 + max(run.predictor for run in design.runs), self.first)
        self.lengths = np.arange(self.size + 1) + 1 - self.first
        self.base = np.cumsum(self.lengths) - self.lengths - self.first
        require_memory(600.0 * self.lengths.sum(), "the model's matrix", "use fewer terms, levels or modes")
        (features, table_of, tables), (logs, constants) = prior.features(), prior.logs(normaliser)
        spectrum, places = prior.spectrum(), self.base[below] + beside
        self._wholes: list[Any] = [
            [len(prior.names), self.rows is not None],
            self.first,
            self.base,
            *features[:2],
            table_of,
        ]
        self._wholes += [*logs[:2], places, weights, *spectrum[:2], owners]
        self._floats = [features[2], tables, logs[2], constants, values, spectrum[2]]

    @cached_property
    def operations(self) -> float:
        """About how many a gradient takes."""
        before = np.cumsum(np.append(0, self.lengths))
        # A row meets each earlier one that it reaches, over the shorter of their lengths.
        factor = np.minimum(self.lengths**2 / 2, before[:-1] - before[self.first]).sum()
        total = 4 * factor + 12 * self.lengths.sum() + 80 * self.size
        if self.rows is None:
            return float(total)
        return float(total + 2 * self.rows.design.packed[2].size + _LAW_COST * self.rows.offsets.size)

    def products(self, design: Design, weights: Array, pulls: Array) -> Array:
        """The skyline of X' diag(weights) X, with X' pulls under it. Both are (predictor, row)."""
        block = np.zeros(self.lengths.sum())
        rows.add_products(design.packed, weights, pulls, self.base, block)
        return block

    def exact_blocks(self) -> Array:
        """(term, entry): the skyline of each of `squares`."""
        blocks = []
        for term in self.squares:
            pulls = term.factors * term.response
            blocks.append(self.products(term.design, term.factors[None], pulls[None]))
            blocks[-1][-1] = pulls @ term.response
        return np.array(blocks)

    def potential(self, blocks: Array, is_exact: bool = True) -> Potential:
        """With these skylines for the likelihood. Unless it `is_exact`, it serves the scores alone."""
        inner = self.rows.potential() if self.rows and is_exact else Potential(np.empty(0), np.empty(0))
        data, layout = joined([*self._wholes, inner.layout], [*self._floats, blocks, inner.data])
        return Potential(data, np.append(address_of(whitened.potential), layout))

    def target(self, blocks: Array) -> Target:
        """Its points are the scores and then u. Its outputs are theta and then the scores of `named`."""
        potential = self.potential(blocks)
        free = [self.prior.names.index(h.name) for h in self.prior.free]
        modes = self.size - len(self.named) + len(free)

        def transform(x: Array) -> Array:
            tiles = np.ascontiguousarray(x).reshape(-1, *x.shape[-2:])
            theta = np.empty((len(tiles), self.size, x.shape[-1]))
            for tile, room in zip(tiles, theta, strict=True):
                whitened.unfold(tile, potential.data, potential.layout[1:], room)
            outputs = np.concatenate([theta[:, :modes], tiles[:, free], theta[:, modes:]], axis=1)
            return outputs.reshape(*x.shape[:-2], -1, x.shape[-1])

        return replace(self.outline(), potential=potential, transform=transform)

    def outline(self) -> Target:
        """The sizes and traits of `target`, which do not depend on the blocks."""
        zeros, outputs = np.zeros(len(self.prior.names) + self.size), self.size + len(self.prior.free)
        return Target(
            zeros, zeros + 1, transform=lambda x: x[..., :outputs, :], lanes=WIDTH, named=self.named
        )
