"""A slow log-likelihood on several processes, each with a model of its own."""

import os
import pickle
import signal
import threading
import time
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.models.user.interpreted import Caller
from spdebayes.models.user.model import Model

_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
_recipe: list[bytes] = []
"""In a worker: the pickled function that makes its model."""


def _follow(parent: int) -> None:
    """End with the parent, even one that was killed."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _start(recipe: bytes) -> None:
    # Ctrl-C, or a scheduler's SIGTERM, reaches the whole group. The parent needs its workers to finish.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    threading.Thread(target=_follow, args=(os.getppid(),), daemon=True).start()
    _recipe.append(recipe)


@cache
def _caller() -> Caller:
    """Made on first use, since an exception in `_start` would not reach the user."""
    return Caller(pickle.loads(_recipe[0])())


def _work(points: Array) -> tuple[Array, Array | None]:
    return _caller()(points)


def process_pool(processes: int, recipe: bytes = b"") -> Any:
    """Unlike the standard pool, this one neither forks our threads nor runs the user's script again."""
    from loky import ProcessPoolExecutor

    return ProcessPoolExecutor(processes, initializer=_start, initargs=(recipe,), env=_ONE_THREAD)


class Workers:
    """`Rows` that share out the points. No result depends on how many workers there are."""

    def __init__(self, make: Callable[[], Model], processes: int) -> None:
        import cloudpickle

        try:
            recipe = cloudpickle.dumps(make)
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(
                f"the model cannot be sent to other processes ({error}); make it in a factory, file.py:make"
            ) from None
        self.processes = processes
        self.pool = process_pool(processes, recipe)
        weakref.finalize(self, self.pool.shutdown, wait=False, kill_workers=True)

    def __call__(self, points: Array) -> tuple[Array, Array | None]:
        shares = np.array_split(points, min(self.processes, len(points)))
        answers = list(self.pool.map(_work, shares))
        gradients = [
            np.full(share.shape, np.nan) if gradient is None else gradient
            for share, (_, gradient) in zip(shares, answers, strict=True)
        ]
        return np.concatenate([values for values, _ in answers]), np.concatenate(gradients)
