"""Making a user's model from "file.py:make"."""

import hashlib
import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numba import config

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError, unknown
from spdebayes.models.user.model import Model


@lru_cache(maxsize=16)
def _load(path: Path, source: bytes) -> ModuleType:
    """Run a file once for each version of its text, so that its functions are compiled once."""
    # A stable name, because Numba's cache and pickle find a function's module by it.
    name = f"spdebayes_model_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    spec = spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    # As for a script, the modules beside the file can be imported. They come last, and hide no package.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    # Code that Numba caches names its module, so a plain `import` of the file must not find ours.
    usual = config.CACHE_DIR
    config.CACHE_DIR = str(Path(usual or path.parent / "__pycache__") / name)
    try:
        # Not the loader's bytecode cache, which misses an edit made within the same second.
        exec(compile(source, path, "exec", dont_inherit=True), module.__dict__)
    finally:
        config.CACHE_DIR = usual
    return module


@dataclass(frozen=True)
class Factory:
    """A recipe for one model that can be sent to another process."""

    path: Path
    name: str
    n: float | None
    params: Mapping[str, Any]
    seed: Array

    @classmethod
    def named(
        cls, text: str, folder: Path, n: float | None, params: Mapping[str, Any], seed: Array
    ) -> "Factory":
        file, _, name = text.rpartition(":")
        if not (file.endswith(".py") and name.isidentifier()):
            raise InputError(
                f"the factory {text!r} must name a file and a function in it, as in model.py:make"
            )
        return cls((folder / Path(file).expanduser()).resolve(), name, n, params, seed)

    def _function(self) -> Callable[..., Any]:
        try:
            source = self.path.read_bytes()
        except OSError as error:
            raise InputError(f"cannot read the factory's file {self.path}: {error.strerror}") from None
        functions = {name: item for name, item in vars(_load(self.path, source)).items() if callable(item)}
        if not functions:
            raise InputError(f"{self.path.name} has no function; define {self.name}(n, rng) in it")
        if self.name not in functions:
            raise unknown(f"function in {self.path.name}", self.name, functions)
        return functions[self.name]

    def __call__(self) -> Model:
        make, shown = self._function(), f"{self.path.name}:{self.name}"
        n = int(self.n) if self.n is not None and self.n % 1 == 0 else self.n
        rng = np.random.default_rng(self.seed.astype(np.uint32))
        try:
            inspect.signature(make).bind(n, rng, **self.params)
        except TypeError as error:
            raise InputError(f"{shown} must take (n, rng) and the keys of model.params: {error}") from None
        try:
            model = make(n, rng, **self.params)
        except TypeError as error:
            if n is None:
                error.add_note(f"{shown} was called with n = None, because the spec has no model.n")
            raise
        if not isinstance(model, Model):
            raise InputError(f"{shown} returned {type(model).__name__}; it must return a spdebayes.Model")
        return model
