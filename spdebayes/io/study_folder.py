"""A study's folder: `study.json`, and parts that appear whole or not at all. `docs/studies.md` describes it.

Shards write to one folder without locks: a part's content depends on its name alone, so any writer will do.
"""

import hashlib
import json
import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any, Self

import numpy as np

from spdebayes.core.arrays import Arrays
from spdebayes.core.errors import InputError
from spdebayes.core.settings import plain
from spdebayes.io.files import PathLike, replacing
from spdebayes.io.spec import Spec

FORMAT_VERSION = 1
MANIFEST = "study.json"
_PARTS = re.compile(r"parts-[0-9a-f]{16}")


def _operator(value: Any) -> str:
    """A linear operator cannot be written down, so it is known by what it does to one vector."""
    if not (hasattr(value, "shape") and hasattr(value, "__matmul__")):
        raise InputError(
            f"a study's spec holds a {type(value).__name__}; give numbers, text, lists or arrays"
        )
    image = value @ np.cos(np.arange(value.shape[1]))
    return f"<operator {value.shape} {np.cos(np.arange(len(image))) @ image:.8g}>"


def _inputs(value: Any, folder: Path) -> Iterator[tuple[str, str]]:
    """The checksums of the files that a spec names, a factory's among them."""
    if isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _inputs(item, folder)
    elif isinstance(value, str) and (named := re.fullmatch(r"(.*\.[A-Za-z]\w*)(:.*)?", value)):
        with (
            suppress(OSError, ValueError, RuntimeError),
            (folder / Path(named[1]).expanduser()).open("rb") as file,
        ):
            yield named[1], hashlib.file_digest(file, "sha256").hexdigest()


def _newer(path: Path, version: Any) -> InputError:
    return InputError(
        f"{path} has study format {version}, and this spdebayes reads format {FORMAT_VERSION}; "
        "use the version that wrote it"
    )


@dataclass(frozen=True, eq=False)
class StudyFolder:
    path: Path
    spec: Mapping[str, Any]
    source: Path
    """Where the spec's relative paths start."""
    inputs: Mapping[str, str]

    @classmethod
    def of(cls, path: PathLike, spec: Spec) -> Self:
        """The folder that this spec's study would have. Nothing is written yet."""
        tables = json.loads(json.dumps(plain(spec.to_dict(), ""), default=_operator))
        return cls(Path(path), tables, spec.folder.resolve(), dict(_inputs(tables, spec.folder)))

    @classmethod
    def open(cls, path: PathLike) -> Self:
        manifest = Path(path) / MANIFEST
        try:
            stored = json.loads(manifest.read_bytes())
            if stored["format_version"] != FORMAT_VERSION:
                raise _newer(manifest, stored["format_version"])
            source = Path(path, stored["source"]).resolve()
            return cls(Path(path), dict(stored["spec"]), source, dict(stored["inputs"]))
        except OSError as error:
            raise InputError(
                f"cannot read {manifest}: {error.strerror}; name the folder that `study` wrote"
            ) from None
        except InputError:
            raise
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{manifest} is damaged; run the same `study` command again to mend it"
            ) from None

    @cached_property
    def parts(self) -> Path:
        """Named after all that the results depend on, so that two studies' parts can never mix."""
        identity = json.dumps([FORMAT_VERSION, _as_floats(self.spec), self.inputs], sort_keys=True)
        return self.path / f"parts-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"

    def _foreign(self) -> list[Path]:
        """The parts of other studies."""
        own = self.parts
        return [path for path in self.path.glob("parts-*") if _PARTS.fullmatch(path.name) and path != own]

    def changed_inputs(self) -> list[str]:
        now = dict(_inputs(self.spec, self.source))
        return [name for name, checksum in self.inputs.items() if now.get(name) != checksum]

    def check(self, force: bool) -> None:
        """Refuse, before any work is done, a folder that cannot be written or holds something else."""
        nearest = next(path for path in (self.path, *self.path.absolute().parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"{nearest} is a file; name a folder for the study")
        if not os.access(nearest, os.W_OK):
            raise InputError(f"cannot write {self.path}: the folder {nearest} is read-only")
        if force or not (self._foreign() or ((self.path / MANIFEST).exists() and not self.parts.is_dir())):
            return
        try:
            other = self.open(self.path)
        except InputError as error:
            what = f"something else ({str(error).partition(';')[0]})"
        else:
            if other.parts == self.parts and not self._foreign():
                return
            key = _difference(other.spec, self.spec) or _difference(other.inputs, self.inputs)
            what = f"another study{f' ({key} differs)' if key else ''}"
        raise InputError(f"{self.path} holds {what}; choose another folder, or replace it with --force")

    def claim(self, force: bool) -> None:
        self.check(force)
        for parts in self._foreign():
            shutil.rmtree(parts, ignore_errors=True)
        source = os.path.relpath(self.source, self.path.resolve())  # so that the two can move together
        manifest = {"format_version": FORMAT_VERSION, "spec": self.spec, "source": source}
        with _writing(self.path / MANIFEST, self.parts) as temporary:
            temporary.write_text(json.dumps(manifest | {"inputs": self.inputs}, indent=1), encoding="utf-8")

    def write(self, name: str, about: Any, arrays: Arrays) -> None:
        header = {"format_version": FORMAT_VERSION, "study": self.parts.name, "name": name, "about": about}
        header["arrays"] = sorted(arrays)
        named: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays}
        with _writing(self.parts / f"{name}.npz", self.parts) as temporary:
            np.savez(temporary, **named)

    def read(self, name: str) -> tuple[Any, Arrays] | None:
        """None if the part is absent or damaged. The zip format's checksums cover every byte that is read."""
        path = self.parts / f"{name}.npz"
        try:
            with zipfile.ZipFile(path) as file:
                arrays = {Path(item).stem: np.load(BytesIO(file.read(item))) for item in file.namelist()}
            header = json.loads(arrays.pop("header").tobytes())
        except (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
            return None
        if header["format_version"] != FORMAT_VERSION:
            raise _newer(path, header["format_version"])
        is_whole = (header["study"], header["name"], header["arrays"]) == (
            self.parts.name,
            name,
            sorted(arrays),
        )
        return (header["about"], arrays) if is_whole else None

    def tidy(self) -> None:
        """Remove what killed writers left behind. Only for a study that is complete."""
        for stale in (*self.parts.glob(".*.part.npz"), *self.path.glob(".study.*.part.json")):
            stale.unlink(missing_ok=True)


@contextmanager
def _writing(path: Path, folder: Path) -> Iterator[Path]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(path) as temporary:
            yield temporary
    except OSError as error:
        # Another shard may have written the same file, and taken the temporary one with it.
        if not (isinstance(error, FileNotFoundError) and path.exists()):
            raise InputError(f"cannot write {path}: {error.strerror}; the finished parts are kept") from None


def _as_floats(value: Any) -> Any:
    """1000 and 1e3 are the same setting."""
    if isinstance(value, Mapping):
        return {key: _as_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_floats(item) for item in value]
    return float(value) if type(value) is int and abs(value) < 2**53 else value


def _difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    """The first key whose values differ."""
    for key in {**old, **new}:
        before, now = old.get(key), new.get(key)
        if before != now:
            are_tables = all(isinstance(table, Mapping | None) for table in (before, now))
            return f"{key}.{_difference(before or {}, now or {})}" if are_tables else key
    return None
