"""A user's slow function on several processes, each with a model of its own."""

import pickle
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import cache, partial
from typing import Any

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError, WorkerError
from spdebayes.engine.processes import ProcessPool, naming_deaths
from spdebayes.models.user.interpreted import Caller
from spdebayes.models.user.model import Model

HANG_SECONDS, HANG_RATIO = 60.0, 1000
"""A call hangs if it takes this long, and this many times as long as any before it."""
START_RATIO = 10
"""And this many times as long as the first, since a worker that has been idle still has its model to make."""
_TICK = 0.5
_recipe: list[bytes] = []
"""In a worker: the pickled function that makes its model."""


def _receive(recipe: bytes) -> None:
    _recipe.append(recipe)


@cache
def _caller() -> Caller:
    """Made on first use, since an exception while a worker starts would not reach the user."""
    return Caller(pickle.loads(_recipe[0])())


def _work(points: Array, with_gradient: bool) -> tuple[Array, Array | None, float]:
    caller, began = _caller(), time.perf_counter()
    return *caller(points, with_gradient), time.perf_counter() - began


class Workers:
    """`Rows` that share out the points. No result depends on how many workers there are."""

    def __init__(self, make: Callable[[], Model], processes: int, key: str = "log_likelihood") -> None:
        import cloudpickle

        try:
            recipe = cloudpickle.dumps(make)
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(
                f"the model cannot be sent to other processes ({error}); make it in a factory, file.py:make"
            ) from None
        self.processes, self.key, self.slowest, self.first = processes, key, 0.0, 0.0
        self.pool = ProcessPool(processes, partial(_receive, recipe))
        weakref.finalize(self, self.pool.kill, wait=False)

    def __call__(self, points: Array, with_gradient: bool = True) -> tuple[Array, Array | None]:
        shares = np.array_split(points, min(self.processes, len(points)))
        began = time.perf_counter()
        with naming_deaths():
            futures = [self.pool.submit(_work, share, with_gradient) for share in shares]
            try:
                self._wait(futures)
            except BaseException:
                self.pool.kill()  # or else Python would wait for them when it exits
                raise
            values, gradients, seconds = zip(*(future.result() for future in futures), strict=True)
        self.slowest = max(self.slowest, *seconds)
        self.first = self.first or time.perf_counter() - began
        gradients = tuple(
            np.full(share.shape, np.nan) if gradient is None else gradient
            for share, gradient in zip(shares, gradients, strict=True)
        )
        return np.concatenate(values), np.concatenate(gradients)

    def _wait(self, futures: list[Future[Any]]) -> None:
        """Time is counted in ticks, so that a job that was suspended does not seem to hang."""
        waited = 0.0
        while wait(futures, _TICK).not_done:
            waited += _TICK
            if self.first and waited > max(HANG_SECONDS, HANG_RATIO * self.slowest, START_RATIO * self.first):
                raise WorkerError(
                    f"a worker hangs: {self.key} has not returned for {waited:.0f} s, and took at most "
                    f"{self.slowest:.2g} s before; make it return -inf where its solver does not finish"
                )
