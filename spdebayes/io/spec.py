"""Spec files: TOML, or the same as a dict, with overrides."""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import numpy as np
from msgspec import Meta

from spdebayes.core.errors import InputError, unknown
from spdebayes.core.settings import Settings, convert, plain
from spdebayes.engine.sampler import SamplerSettings
from spdebayes.io.inputs import PathLike, note_input

_TABLES = ("model", "sampler", "output", "bounds", "study")
_MOST_BYTES = 200_000_000

Overrides: TypeAlias = Mapping[str, Any] | Iterable[str]
"""{"model.n": 100}, or ["model.n=100"] as on the command line."""


class OutputSettings(Settings, frozen=True, kw_only=True):
    modes: Annotated[int, Meta(ge=0)] | None = None


@dataclass(frozen=True, eq=False)
class Spec:
    """`model`, `bounds` and `study` are raw tables: what reads them checks them."""

    model: Mapping[str, Any]
    seed: int = 0
    sampler: SamplerSettings = field(default_factory=SamplerSettings)
    output: OutputSettings = field(default_factory=OutputSettings)
    bounds: Mapping[str, Any] = field(default_factory=dict)
    study: Mapping[str, Any] = field(default_factory=dict)
    folder: Path = field(default_factory=Path)

    @property
    def data_seed(self) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.seed, spawn_key=(0,))

    @property
    def sampler_seed(self) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.seed, spawn_key=(1,))

    def to_dict(self) -> dict[str, Any]:
        """Tables that `load_spec` turns into this spec again."""
        settings = {"sampler": plain(self.sampler, "sampler"), "output": plain(self.output, "output")}
        tables = {name: dict(settings.get(name, getattr(self, name))) for name in _TABLES}
        return {"seed": self.seed} | {name: table for name, table in tables.items() if table}


SpecLike: TypeAlias = Spec | Mapping[str, Any] | PathLike


def _read(path: Path) -> dict[str, Any]:
    try:
        with note_input(path, "the spec itself").open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if content.startswith(b"\x89HDF"):
            raise InputError(f"{path} is an HDF5 file; this needs a spec, as `spdebayes init linear` prints")
        if len(content) > _MOST_BYTES:
            raise InputError(f"{path} is larger than the limit of 200 MB for a spec; put data in a table")
        return tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read the spec {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise InputError(f"{path} nests its lists too deeply") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}; formulas and paths go in quotes") from None


def _assignment(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set {text!r} has no value; write it as KEY=VALUE, such as model.n=100")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return key.strip(), value.strip()  # a formula or a name, whose quotes the shell took


def _assign(table: Any, keys: list[str], value: Any) -> Any:
    if not keys:
        return value
    if not isinstance(table, Mapping):
        raise InputError(f"cannot set {keys[0]!r} inside {table!r}, which is not a table")
    return {**table, keys[0]: _assign(table.get(keys[0], {}), keys[1:], value)}


def load_spec(source: SpecLike, overrides: Overrides = ()) -> Spec:
    """Read and check a spec. Paths in a file are relative to that file."""
    if isinstance(source, Spec):
        tables, folder = source.to_dict(), source.folder
    elif isinstance(source, Mapping):
        tables, folder = dict(source), Path()
    else:
        tables, folder = _read(Path(source)), Path(source).parent
    for key, value in overrides.items() if isinstance(overrides, Mapping) else map(_assignment, overrides):
        tables = _assign(tables, key.split("."), value)
    for name, table in tables.items():
        if name not in ("seed", *_TABLES):
            raise unknown("spec key", str(name), ("seed", *_TABLES))
        if name != "seed" and not isinstance(table, Mapping):
            raise InputError(f"{name} must be a table, written [{name}]")
    if "model" not in tables:
        raise InputError("the spec has no [model] table; `spdebayes init linear` prints one")
    seed = plain(tables.get("seed", 0), "seed")
    if type(seed) is not int or seed < 0:
        raise InputError(f"seed is {seed!r}; it must be a whole number, 0 or more")
    return Spec(
        model=tables["model"],
        seed=seed,
        sampler=convert(tables.get("sampler", {}), SamplerSettings, "sampler"),
        output=convert(tables.get("output", {}), OutputSettings, "output"),
        bounds=plain(tables.get("bounds", {}), "bounds"),
        study=plain(tables.get("study", {}), "study"),
        folder=folder,
    )
