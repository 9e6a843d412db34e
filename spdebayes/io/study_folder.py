"""A study's folder: `study.json`, and parts that appear whole or not at all. `docs/studies.md` describes it.

Shards write to one folder without locks: a part's content depends on its name alone, so any writer will do.
A study that is to replace another keeps its `study.json` among its parts until it is complete.
"""

import hashlib
import json
import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from io import BytesIO
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np

from spdebayes.core.arrays import Arrays
from spdebayes.core.errors import InputError
from spdebayes.core.settings import plain
from spdebayes.io.files import PathLike, drafts_of, make_folder, real_path, replacing, require_writable
from spdebayes.io.inputs import is_same_file, note_input
from spdebayes.io.spec import Spec

FORMAT_VERSION = 1
MANIFEST = "study.json"
_PARTS = re.compile(r"parts-[0-9a-f]{16}")

Inputs: TypeAlias = Mapping[str, str]
"""The checksum of each file that was read, by its path from the spec's folder."""


def _operator(value: Any) -> str:
    """A linear operator cannot be written down, so it is known by what it does to one vector."""
    if not (hasattr(value, "shape") and hasattr(value, "__matmul__")):
        raise InputError(
            f"a study's spec holds a {type(value).__name__}; give numbers, text, lists or arrays"
        )
    image = value @ np.cos(np.arange(value.shape[1]))
    return f"<operator {value.shape} {np.cos(np.arange(len(image))) @ image:.8g}>"


def checksums(paths: Iterable[Path], source: Path) -> dict[str, str]:
    """Of those files that can be read. `source` is the spec's folder."""
    found = {}
    for path in paths:
        name = path.relative_to(source) if path.is_relative_to(source) else path
        with suppress(OSError), path.open("rb") as file:
            found[name.as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()
    return found


def _way(start: Path, end: Path) -> str:
    """A relative path, so that the two can move together. Windows has none to another drive."""
    try:
        return os.path.relpath(end, start)
    except ValueError:
        return str(end)


def _newer(path: Path, version: Any) -> InputError:
    return InputError(
        f"{path} has study format {version}, and this spdebayes reads format {FORMAT_VERSION}; "
        "use the version that wrote it"
    )


def _parts_name(*identity: Any) -> str:
    """Named after all that the results depend on, so that two studies' parts can never mix."""
    text = json.dumps([FORMAT_VERSION, *identity], sort_keys=True)
    return f"parts-{hashlib.sha256(text.encode()).hexdigest()[:16]}"


@dataclass(frozen=True, eq=False)
class StudyFolder:
    path: Path
    spec: Mapping[str, Any]
    source: Path
    """Where the spec's relative paths start."""
    inputs: Inputs
    name: str | None = None
    """Of the folder of parts. A new study has none until its pilots have shown which files it reads."""
    is_replacement: bool = False
    nearby: Mapping[str, str] = field(default_factory=dict)
    """For an input outside the spec's folder, the way to it from there: the two may be copied together."""
    is_scratch: bool = False
    """Whether the folder is thrown away at the end, so that nothing in it has to survive a crash."""

    @classmethod
    def of(cls, path: PathLike, spec: Spec, force: bool) -> Self:
        """The folder for this spec's study, begun or not. One that is another's is refused, unless forced."""
        tables = json.loads(json.dumps(plain(spec.to_dict(), ""), default=_operator))
        new = cls(Path(path), tables, spec.folder.resolve(), {})
        nearest = next(folder for folder in (new.path, *new.path.absolute().parents) if folder.exists())
        if not nearest.is_dir():
            raise InputError(f"{nearest} is a file; name a folder for the study")
        if not os.access(nearest, os.W_OK):
            raise InputError(f"cannot write {path}: the folder {nearest} is read-only; write elsewhere")
        if new.manifest.exists():
            require_writable(new.manifest, force=True)
        return new._find(force)

    @classmethod
    def open(cls, path: PathLike, replacement: str = "") -> Self:
        """The study in a folder, or the replacement whose parts have this name."""
        manifest = Path(path, replacement, MANIFEST)
        try:
            stored = json.loads(manifest.read_bytes())
            if stored["format_version"] != FORMAT_VERSION:
                raise _newer(manifest, stored["format_version"])
            spec, inputs = dict(stored["spec"]), dict(stored["inputs"])
            name = stored.get("parts", _parts_name(_as_floats(spec), inputs))
            if not _PARTS.fullmatch(name):
                raise ValueError(name)
            source, nearby = Path(path, stored["source"]).resolve(), dict(stored.get("nearby", {}))
            return cls(Path(path), spec, source, inputs, name, bool(replacement), nearby)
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

    @property
    def parts(self) -> Path:
        assert self.name is not None
        return self.path / self.name

    @property
    def manifest(self) -> Path:
        return (self.parts if self.is_replacement else self.path) / MANIFEST

    def _foreign(self) -> list[Path]:
        """The parts of other studies."""
        named = (parts for parts in self.path.glob("parts-*") if _PARTS.fullmatch(parts.name))
        return [parts for parts in named if parts.name != self.name and any(parts.glob("[!.]*"))]

    def replacements(self) -> list[str]:
        """The names of unfinished studies that are to take this one's place."""
        return [parts.name for parts in self._foreign() if (parts / MANIFEST).exists()]

    def _studies(self) -> Iterator[Self]:
        """Those in the folder that can be read, the replacements last."""
        for replacement in ("", *replace(self, name=None).replacements()):
            with suppress(InputError):
                yield self.open(self.path, replacement)

    def _input_path(self, name: str) -> Path:
        if name in self.nearby and (near := self.source / self.nearby[name]).exists():
            return near
        return self.source / os.path.expanduser(name)  # noqa: PTH111  Path's method raises on "~x"

    def note_inputs(self) -> None:
        """Make the files that tasks have read, in whatever process, inputs of the command."""
        for name in self.inputs:
            note_input(self._input_path(name))

    def changed_inputs(self) -> list[str]:
        return [
            name
            for name, checksum in self.inputs.items()
            if checksum not in checksums([self._input_path(name)], self.source).values()
        ]

    def _conflicts(self, inputs: Inputs) -> list[str]:
        """The files that this study has recorded with another content."""
        return [name for name, checksum in inputs.items() if self.inputs.get(name, checksum) != checksum]

    def _difference(self, other: Self) -> str | None:
        """The first key of the spec, or the first file, in which another study differs from this one."""
        changed = replace(other, source=self.source).changed_inputs
        return _difference(other.spec, self.spec) or next(
            iter([*other._conflicts(self.inputs), *changed()]), None
        )

    def _refusal(self, what: str) -> InputError:
        return InputError(f"{self.path} holds {what}; choose another folder, or replace it with --force")

    def _find(self, force: bool) -> Self:
        """This study as the folder has it, or else as it is."""
        differences = []
        for other in self._studies():
            if (key := self._difference(other)) is None:
                return replace(other, source=self.source)
            differences.append(key)
        if differences and not force:
            raise self._refusal(f"another study ({differences[0]} differs)")
        return self

    def knowing(self, inputs: Inputs, force: bool) -> Self:
        """The folder, now that a model has been built from these files. Nothing is written yet."""
        if self._conflicts(inputs):
            return type(self)(self.path, self.spec, self.source, inputs)._find(force)
        return replace(self, inputs={**self.inputs, **inputs})

    def _named(self, inputs: Inputs, force: bool) -> Self:
        """A study that the folder has no manifest of, with the name of its parts."""
        name = _parts_name(_as_floats(self.spec), inputs)
        # Another has this name if the two differ only in a file that no pilot reads.
        others = {other.name for other in self._studies() if self._difference(other)}
        while name in others:
            name = _parts_name(name)
        new = replace(self, inputs=inputs, name=name)
        is_taken = bool(others or new._foreign()) or (new.manifest.exists() and not new.parts.is_dir())
        if is_taken and not force:
            raise self._refusal(f"something else ({self._why_unreadable()})")
        return replace(new, is_replacement=is_taken)

    def _why_unreadable(self) -> str:
        try:
            self.open(self.path)
        except InputError as error:
            return str(error).partition(";")[0]
        return "the parts of another study"

    def claim(self, inputs: Inputs, force: bool) -> Self:
        """Begin the study, or go on with it, now that the pilots have read these files."""
        known = self if self.name else self._find(force)  # another shard may have begun it meanwhile
        return (known if known.name else self._named(inputs, force)).having_read(inputs, always=True)

    def having_read(self, inputs: Inputs, always: bool = False) -> Self:
        """Record files that a task has read. They have to be as every earlier task found them."""
        if changed := self._conflicts(inputs):
            raise InputError(
                f"{changed[0]} changed while the study was running; restore it to go on, "
                "or start again with --force"
            )
        inputs = {**self.inputs, **inputs}
        ways = {name: _way(self.source, Path(name)) for name in inputs if Path(name).is_absolute()}
        grown = replace(self, inputs=inputs, nearby={**ways, **self.nearby})
        if always or grown.inputs != self.inputs:
            grown._write_manifest()
        return grown

    def _write_manifest(self) -> None:
        source = _way(self.path.resolve(), self.source)
        content = {"format_version": FORMAT_VERSION, "spec": self.spec, "source": source}
        content |= {"inputs": self.inputs, "nearby": self.nearby, "parts": self.name}
        with self._writing(self.manifest) as draft:
            draft.write_text(json.dumps(content, indent=1), encoding="utf-8")

    def require_outside(self, output: PathLike) -> None:
        """Refuse an output that would overwrite one of a study's own files."""
        among_parts = _PARTS.fullmatch(real_path(output).parent.name)
        if among_parts or any(is_same_file(output, own) for own in (self.path, self.path / MANIFEST)):
            raise InputError(
                f"{output} belongs to the study's folder, and would be overwritten; name another"
            )

    @contextmanager
    def _writing(self, path: Path) -> Iterator[Path]:
        make_folder(self.parts)
        try:
            with nullcontext(path) if self.is_scratch else replacing(path) as draft:
                yield draft
        except FileNotFoundError:
            if not path.exists():  # or else another shard has written it, and tidied our draft away
                raise

    def write(self, name: str, about: Any, arrays: Arrays) -> None:
        header = {"format_version": FORMAT_VERSION, "study": self.name, "name": name, "about": about}
        header["arrays"] = sorted(arrays)
        named: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays}
        np.savez(content := BytesIO(), **named)  # a zip file that fails on the disk cannot be closed
        with self._writing(self.parts / f"{name}.npz") as draft:
            draft.write_bytes(content.getbuffer())

    def read(self, name: str) -> tuple[Any, Arrays] | None:
        """None if the part is absent or damaged. The zip format's checksums cover every byte that is read."""
        if self.name is None:
            return None
        path = self.parts / f"{name}.npz"
        try:
            with zipfile.ZipFile(path) as file:
                arrays = {Path(item).stem: np.load(BytesIO(file.read(item))) for item in file.namelist()}
            header = json.loads(arrays.pop("header").tobytes())
        except (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
            return None
        if header["format_version"] != FORMAT_VERSION:
            raise _newer(path, header["format_version"])
        is_whole = (header["study"], header["name"], header["arrays"]) == (self.name, name, sorted(arrays))
        return (header["about"], arrays) if is_whole else None

    def complete(self) -> None:
        """With every part there: take the place of the study to be replaced, and remove stale drafts."""
        if self.is_replacement:
            replace(self, is_replacement=False)._write_manifest()
            self.manifest.unlink(missing_ok=True)
            for parts in self._foreign():
                shutil.rmtree(parts, ignore_errors=True)
        for stale in (*self.parts.glob(".*.part.*"), *drafts_of(self.path / MANIFEST)):
            stale.unlink(missing_ok=True)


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
