"""The run loop: warm up, advance block by block, review, and hand the draws to a sink."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.limits import require_memory
from spdebayes.engine.sampler import Sampler, Summary, next_block
from spdebayes.engine.threads import single_blas
from spdebayes.kernels import clock

THETA = "posterior/theta"
DEFAULT_MAX_TIME = 600.0
DEFAULT_BYTES = 1e9
MORE_TIME = "raise sampler.max_time"
"""The remedy for a time limit. Only the caller knows whether the run can also be resumed."""
_FEWEST_DRAWS = 20
_LAST_RESTART, _LAST_WARMUP = 1 / 3, 2 / 3
"""A new warm-up discards the draws, so it has to begin and end within these shares of the time limit."""


@dataclass(frozen=True)
class Layout:
    """What is stored: draw j is the state after (j + 1) * thin iterations, cut to its leading modes."""

    chains: int
    draws: int
    thin: int
    modes: int
    scalars: tuple[str, ...]

    @classmethod
    def empty(cls, sampler: Sampler) -> "Layout":
        """Of a run that is still warming up."""
        return cls(sampler.chains, 0, 1, 0, sampler.scalars)

    @property
    def draw_bytes(self) -> int:
        return 8 * self.chains * (self.modes + len(self.scalars))

    def allocate(self, draws: int) -> dict[str, Array]:
        """Arrays (chain, draw, ...) whose memory runs draw by draw, as samplers fill them."""
        theta = np.empty((draws, self.chains, self.modes)).transpose(1, 0, 2)
        return {THETA: theta} | {name: np.empty((draws, self.chains)).T for name in self.scalars}

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of all that is stored of a draw."""
        return (THETA, *self.scalars) if self.modes else self.scalars

    def times(self, sampler: Sampler, draws: Array) -> Array | None:
        """The time of the SPDE at the draws with these indices, if the chains follow it."""
        return sampler.times(self.thin * (draws + 1))

    def kept_from(self, old: "Layout", iterations: int) -> range:
        """Which draws of an earlier layout are this one's first, after so many iterations."""
        stride = self.thin // old.thin
        return range(stride - 1, iterations // old.thin, stride) if iterations else range(0)


def plan_layout(sampler: Sampler, modes: int | None, may_thin: bool, old: Layout | None) -> Layout:
    """Store all that was asked for. What was left open is cut to about 1 GB: by thinning, then by modes."""
    wanted, carried = sampler.wanted(), old if sampler.iterations else None
    stored = sampler.dimension if modes is None else min(modes, sampler.dimension)
    thin = sampler.settings.thin or 1
    layout = carried or Layout(sampler.chains, 0, thin, stored, sampler.scalars)
    if may_thin:
        fitting = max(DEFAULT_BYTES // layout.draw_bytes, _FEWEST_DRAWS)
        layout = replace(layout, thin=layout.thin * max(1, math.ceil(wanted // layout.thin / fitting)))
    layout = replace(layout, draws=wanted // layout.thin)
    if modes is None and carried is None and layout.draws * layout.draw_bytes > DEFAULT_BYTES:
        room = DEFAULT_BYTES / (8 * layout.chains * layout.draws) - len(layout.scalars)
        layout = replace(layout, modes=max(0, int(room)))
    return layout


class Sink(Protocol):
    layout: Layout | None

    def warming(self, sampler: Sampler, *, urgent: bool) -> None:
        """The sampler can be saved now, in the middle of warm-up."""

    def open(self, sampler: Sampler, layout: Layout) -> None:
        """Make room for this layout, keeping the draws made since warm-up."""

    def room(self, first: int, most: int) -> Arrays:
        """Arrays for the draws from `first` on: `most` of them, or fewer, but at least one if most > 0."""

    def commit(self, sampler: Sampler, first: int, draws: Arrays, *, urgent: bool) -> None:
        """These draws are made. If urgent, the sampler's state has to be saved with them."""


class MemorySink:
    def __init__(self) -> None:
        self.layout: Layout | None = None
        self.arrays: dict[str, Array] = {}

    def warming(self, sampler: Sampler, *, urgent: bool) -> None:
        """Nothing outlives the process, so there is nothing to save."""

    def open(self, sampler: Sampler, layout: Layout) -> None:
        remedy = "stream to a file, or lower output.modes or sampler.draws"
        require_memory(layout.draws * layout.draw_bytes, "keeping the draws", remedy)
        old, self.arrays = self.arrays, layout.allocate(layout.draws)
        if self.layout is not None and (kept := layout.kept_from(self.layout, sampler.iterations)):
            for name, array in old.items():
                self.arrays[name][:, : len(kept)] = array[:, kept.start : kept.stop : kept.step]
        self.layout = layout

    def room(self, first: int, most: int) -> Arrays:
        return {name: array[:, first : first + most] for name, array in self.arrays.items()}

    def commit(self, sampler: Sampler, first: int, draws: Arrays, *, urgent: bool) -> None:
        """The sampler wrote the draws in place."""


Watcher = Callable[[Sampler, bool], bool]
"""watch(sampler, is warming up) is called between blocks; True asks the run to stop."""


@single_blas()
def drive(
    sampler: Sampler, sink: Sink, modes: int | None = None, watch: Watcher | None = None
) -> Summary | None:
    """Run to the end, or to the time limit. None if `watch` stopped the run, which is then saved."""
    began, open_ended = clock.now(), sampler.length_is_open
    budget = sampler.settings.max_time or (DEFAULT_MAX_TIME if open_ended else math.inf)
    stopped, is_new = False, sink.layout is None

    def due(warming: bool) -> bool:
        nonlocal stopped
        stopped = watch is not None and watch(sampler, warming)
        return stopped or clock.now() - began > budget

    late = f"the time limit of {budget:g} s was reached; {MORE_TIME}"
    while True:
        for _ in sampler.warm_up():
            sink.warming(sampler, urgent=(halt := due(True)))
            if halt:
                return None if stopped else Summary.failed(sampler.dimension, f"during warm-up {late}")
            if clock.now() - began > _LAST_WARMUP * budget:
                sampler.hurry()
        layout = plan_layout(sampler, modes, open_ended, sink.layout)
        sink.open(sampler, layout)
        # A quick start shows that iterations are cheap, unless it was merely restored.
        block, halt = 64 if is_new and clock.now() - began < 0.05 else 1, False
        while not halt and (left := sampler.wanted() - sampler.iterations) > 0:
            seconds = clock.now()
            first, draws = _advance(sampler, sink, layout.thin, min(block, left))
            block = next_block(min(block, left), clock.now() - seconds)
            halt = due(False)
            sink.commit(sampler, first, draws, urgent=halt or sampler.iterations == sampler.wanted())
        if stopped:
            return None
        is_cut, made = halt and sampler.iterations < sampler.wanted(), sampler.iterations // layout.thin
        if is_cut:
            sink.open(sampler, replace(layout, draws=made))
        summary = sampler.summary()
        if halt and summary.converged and made:
            return summary
        if halt and (is_cut or open_ended):
            return replace(summary, converged=False, reasons=(*summary.reasons, late))
        if clock.now() - began > _LAST_RESTART * budget:
            sampler.hurry()
        if not sampler.review():
            return summary


def _advance(sampler: Sampler, sink: Sink, thin: int, iterations: int) -> tuple[int, Arrays]:
    """Advance by as much of this as the sink has room for: the first new draw's index, and the draws."""
    done = sampler.iterations
    first, most = done // thin, (done + iterations) // thin - done // thin
    room = sink.room(first, most)
    count = room[THETA].shape[1]
    sampler.advance(iterations if count == most else (first + count) * thin - done, thin, room)
    return first, room


@dataclass(frozen=True, eq=False)
class Draws:
    """A finished run in memory."""

    arrays: Arrays
    """"posterior/theta" (chain, draw, mode) and the sampler's scalars (chain, draw)."""
    thin: int
    summary: Summary


def draw(sampler: Sampler, modes: int | None = None) -> Draws:
    """Run a sampler to its end in memory, keeping the leading modes: by default all."""
    sink = MemorySink()
    summary = drive(sampler, sink, modes)
    assert summary is not None
    return Draws(sink.arrays, sink.layout.thin if sink.layout else 1, summary)


@single_blas()
def draw_more(sampler: Sampler, draws: int, thin: int = 1, modes: int | None = None) -> Arrays:
    """Further draws of a warm sampler, `thin` iterations apart, beyond any that it planned."""
    layout = Layout(
        sampler.chains, draws, thin, sampler.dimension if modes is None else modes, sampler.scalars
    )
    room = layout.allocate(draws)
    sampler.advance(draws * thin - sampler.iterations % thin, thin, room)
    return room
