"""Making a user's model from "file.py:make"."""

import hashlib
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numba import config

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError, raised_by, unknown
from spdebayes.io.inputs import note_input
from spdebayes.io.watch import Watch
from spdebayes.models.user.model import Model


@dataclass(frozen=True)
class _Loaded:
    source: bytes
    module: ModuleType
    watch: Watch


_loaded: dict[Path, _Loaded] = {}


def _load(path: Path, source: bytes) -> _Loaded:
    """Run a file again only if it has changed, or a file that it has read has: its functions compile once."""
    loaded = _loaded.get(path)
    if loaded is None or loaded.source != source or loaded.watch.is_stale:
        if loaded is not None:
            _forget_modules(loaded.watch.inputs)
        with (watch := Watch()).call():
            module = _run(path, source)
        loaded = _loaded[path] = _Loaded(source, module, watch)
    return loaded


def _forget_modules(paths: Iterable[Path]) -> None:
    """So that importing these files runs them again, as they are now."""
    files = set(map(str, paths))
    for name, module in list(sys.modules.items()):
        if getattr(module, "__dict__", {}).get("__file__") in files:
            del sys.modules[name]


def _run(path: Path, source: bytes) -> ModuleType:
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


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)


@dataclass(frozen=True)
class Factory:
    """A recipe for one model that can be sent to another process."""

    path: Path
    name: str
    n: float | None
    params: Mapping[str, Any]
    seed: Array
    folder: Path
    """The spec's."""

    @classmethod
    def named(
        cls, text: str, folder: Path, n: float | None, params: Mapping[str, Any], seed: Array
    ) -> "Factory":
        file, _, name = text.rpartition(":")
        if not (file.endswith(".py") and name.isidentifier()):
            raise InputError(
                f"the factory {text!r} must name a file and a function in it, as in model.py:make"
            )
        return cls((folder / Path(file).expanduser()).absolute(), name, n, params, seed, folder.absolute())

    def _function(self) -> Callable[..., Any]:
        try:
            source = note_input(self.path).read_bytes()
        except OSError as error:
            raise InputError(f"cannot read the factory's file {self.path}: {error.strerror}") from None
        module = _load(self.path.resolve(), source).module
        functions = {name: item for name, item in vars(module).items() if callable(item)}
        if not functions:
            raise InputError(f"{self.path.name} has no function; define {self.name}(n, rng) in it")
        if self.name not in functions:
            raise unknown(f"function in {self.path.name}", self.name, functions)
        return functions[self.name]

    @property
    def watch(self) -> Watch:
        """Over the files that the factory and its models read. It exists once the factory has been called."""
        return _loaded[self.path.resolve()].watch

    def _named_files(self) -> Iterator[Path]:
        """What the keywords may name, as FILE or FILE:NAME. h5py, for one, opens files unseen by Python."""
        for text in _texts(self.params):
            for name in {text, text.rpartition(":")[0] or text}:
                expanded = os.path.expanduser(name)  # noqa: PTH111  Path's method raises on "~x"
                yield from (folder / expanded for folder in (Path.cwd(), self.folder, self.path.parent))

    def __call__(self) -> Model:
        try:
            return self._make()
        except (SystemExit, OSError) as error:
            raise raised_by(self.path.name, error) from error.__cause__

    def _make(self) -> Model:
        make, shown = self._function(), f"{self.path.name}:{self.name}"
        n = int(self.n) if self.n is not None and self.n % 1 == 0 else self.n
        rng = np.random.default_rng(self.seed.astype(np.uint32))
        try:
            inspect.signature(make).bind(n, rng, **self.params)
        except TypeError as error:
            raise InputError(f"{shown} must take (n, rng) and the keys of model.params: {error}") from None
        try:
            with self.watch.call(list(self._named_files())):
                model = make(n, rng, **self.params)
        except TypeError as error:
            if n is None:
                error.add_note(f"{shown} was called with n = None, because the spec has no model.n")
            raise
        if not isinstance(model, Model):
            raise InputError(f"{shown} returned {type(model).__name__}; it must return a spdebayes.Model")
        return model
