"""What a page holds, apart from how it looks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from matplotlib.figure import Figure

from spdebayes.core.arrays import Array
from spdebayes.core.results import Result

_LONGEST_LIST = 12


@dataclass(frozen=True)
class Plot:
    name: str
    """Of its file, without the ending."""
    caption: str
    draw: Callable[[], Figure]


@dataclass(frozen=True)
class Table:
    name: str
    """Of its file, without the ending."""
    title: str
    columns: Mapping[str, Sequence[Any] | Array]
    on_page: bool = True
    """False for the numbers behind a plot, which are only exported."""

    def without(self, *names: str) -> "Table":
        return replace(
            self, columns={key: values for key, values in self.columns.items() if key not in names}
        )

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))


Item: TypeAlias = Plot | Table | str


@dataclass(frozen=True)
class Section:
    title: str
    items: Sequence[Item]

    @property
    def is_shown(self) -> bool:
        return any(not isinstance(item, Table) or item.on_page for item in self.items)


@dataclass(frozen=True)
class Verdict:
    sound: bool
    headline: str
    details: tuple[str, ...]
    """Each cause with its remedy; or, if sound, what was checked."""


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    verdict: Verdict
    key_figures: Mapping[str, Any]
    notes: Sequence[str]
    sections: Sequence[Section]

    @property
    def plots(self) -> list[Plot]:
        return [item for section in self.sections for item in section.items if isinstance(item, Plot)]

    @property
    def tables(self) -> list[Table]:
        """The verdict is among them, so that it travels with the numbers."""
        lines = (self.verdict.headline, *self.verdict.details)
        verdict = Table("verdict", "Verdict", {"reliable": [self.verdict.sound] * len(lines), "text": lines})
        return [verdict, *(item for part in self.sections for item in part.items if isinstance(item, Table))]


def table_of(name: str, title: str, rows: Sequence[Result], on_page: bool = True) -> Table:
    """The columns that these results print, unless empty throughout. Each swept key gets its own."""
    shown = [{key.removeprefix("sweep."): value for key, value in _leaves(row.shown())} for row in rows]
    columns = {
        key: [row.get(key) for row in shown] for key in dict.fromkeys(key for row in shown for key in row)
    }
    filled = {key: values for key, values in columns.items() if not all(map(_is_empty, values))}
    return Table(name, title, filled, on_page)


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str | tuple | Mapping) and not value)


def pairs(name: str, title: str, values: Mapping[str, Any], heading: str = "quantity") -> Table:
    known = {key: value for key, value in values.items() if not _is_empty(value)}
    return Table(name, title, {heading: list(known), "value": list(known.values())})


def _leaves(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def spec_section(tables: Mapping[str, Any]) -> Section:
    """As text, so that numbers keep their digits."""
    values = {key: _typed(value) for key, value in _leaves(tables)}
    return Section("Spec", [pairs("spec", "", values, "key")])


def _typed(value: Any) -> str:
    if isinstance(value, list | tuple):
        rest = [f"… {len(value):,} values"] * (len(value) > _LONGEST_LIST)
        return f"[{', '.join([*map(_typed, value[:_LONGEST_LIST]), *rest])}]"
    return f"{value:.12g}" if isinstance(value, float) else str(value)
