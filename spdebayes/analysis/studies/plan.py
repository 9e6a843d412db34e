"""The [study] table, and the work that it describes: points, each cut into parts of a few data sets."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta

from spdebayes.analysis.studies.norms import default_norms
from spdebayes.core.errors import InputError
from spdebayes.core.results import cell
from spdebayes.core.settings import Positive, Probability, Settings, convert
from spdebayes.io.spec import Spec, load_spec
from spdebayes.models.constants import bounds_settings

MAX_REPLICATES = 10**6
MAX_POINTS = 10**4
_DEFAULT_SIZES = (100.0, 1000.0, 10000.0)
_DEFAULT_KL = 32
_PARTS, _LONGEST_PART = 16, 128
_SWEPT_HERE = ("study.delta", "study.replicates", "study.window")


class StudySettings(Settings, frozen=True, kw_only=True):
    n: Positive | Annotated[list[Positive], Meta(min_length=1)] | None = None
    replicates: Annotated[int, Meta(ge=2, le=MAX_REPLICATES)] | None = None
    delta: Probability | None = None
    norm: str | Annotated[list[str], Meta(min_length=1, max_length=32)] | None = None
    window: tuple[float, float] | None = None
    rate: float | list[float] | None = None
    kl: bool | Annotated[int, Meta(ge=0)] = False
    sweep: dict[str, Any] | None = None


@dataclass(frozen=True, eq=False)
class Point:
    """One n, at one setting of the swept keys."""

    index: int
    spec: Spec
    """With model.n and the swept keys set."""
    sweep: Mapping[str, Any]
    n: float
    replicates: int
    delta: float
    norms: tuple[str, ...]
    window: tuple[float, float] | None
    kl: int
    """On how many data sets the KL to Laplace is measured."""

    def __str__(self) -> str:
        return cell({"n": self.n, **self.sweep})

    def seed(self, *key: int) -> np.random.SeedSequence:
        """It depends on n but not on the sweep, so that the settings are compared on the same noise."""
        bits = divmod(int(np.float64(self.n).view(np.uint64)), 1 << 32)
        return np.random.SeedSequence(self.spec.seed, spawn_key=(2, *bits, *key))

    def measures_kl(self, replicate: int) -> bool:
        """Spread evenly, so that the parts take equally long."""
        return replicate * self.kl % self.replicates < self.kl

    def parts(self) -> Iterator["Part"]:
        size = min(math.ceil(self.replicates / _PARTS), _LONGEST_PART)
        for first in range(0, self.replicates, size):
            yield Part(self, range(first, min(first + size, self.replicates)))

    @property
    def pilot_name(self) -> str:
        return f"{self.index:04d}-pilot"


class Part(NamedTuple):
    """The unit of work and of storage."""

    point: Point
    replicates: range

    @property
    def name(self) -> str:
        return f"{self.point.index:04d}-{self.replicates.start:07d}"

    def __str__(self) -> str:
        return f"{self.name} ({self.point}: data sets {self.replicates[0]} to {self.replicates[-1]})"


@dataclass(frozen=True, eq=False)
class Plan:
    spec: Spec
    series: tuple[tuple[Point, ...], ...]
    """For each setting of the swept keys, its points in order of n."""
    rates: tuple[float, ...]
    """The user's exponents, one for each norm, or none."""

    @property
    def points(self) -> list[Point]:
        return [point for points in self.series for point in points]

    def parts(self, shard: tuple[int, int] = (0, 1)) -> list[Part]:
        """Dealt out in turn, so that every shard has its share of each n."""
        return [part for point in self.points for part in point.parts()][shard[0] :: shard[1]]


def parse_shard(shard: str | tuple[int, int] | None) -> tuple[int, int]:
    text = "0/1" if shard is None else shard if isinstance(shard, str) else "/".join(map(str, shard))
    found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if not found or int(found[1]) >= int(found[2]):
        raise InputError(f"shard is {text!r}; write I/N with I from 0 to N - 1, such as 0/4")
    return int(found[1]), int(found[2])


def _listed(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _swept(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    """TOML reads an unquoted `model.prior` as a table in a table; both spellings give the dotted key."""
    for name, values in table.items():
        key = f"{prefix}{name}"
        if isinstance(values, Mapping):
            yield from _swept(values, f"{key}.")
        elif key in ("n", "model.n", "study.n"):
            raise InputError("study.sweep names n; list the sample sizes in study.n")
        elif key not in ("seed", *_SWEPT_HERE) and not key.startswith(("model.", "sampler.", "bounds.")):
            raise InputError(
                f"study.sweep cannot vary {key!r}; name seed, a key such as model.prior or sampler.kind, "
                f"or one of {', '.join(_SWEPT_HERE)}"
            )
        elif not isinstance(values, list) or not values:
            raise InputError(f"study.sweep.{key} must be a list of the values to try")
        elif len({repr(value) for value in values}) < len(values):
            raise InputError(f"study.sweep.{key} lists a value twice; list each once")
        else:
            yield key, values


def _point(index: int, whole: Spec, sweep: Mapping[str, Any], n: float) -> Point:
    n = int(n) if n % 1 == 0 and n < 2**53 else n
    spec = load_spec(whole, {**sweep, "model.n": n})
    for key in ("data", "xbar"):
        if spec.model.get(key) is not None:
            raise InputError(f"model.{key} gives observed data, and a study simulates its own; remove it")
    settings = convert(spec.study, StudySettings, "study")
    delta = bounds_settings(spec.bounds, settings.delta).delta
    if settings.replicates is None and 20 / delta > MAX_REPLICATES:
        raise InputError(
            f"delta = {delta:g} calls for more than the limit of {MAX_REPLICATES} data sets; "
            "raise it, or use `bounds`"
        )
    if settings.window and not 0 <= settings.window[0] < settings.window[1] <= 1:
        raise InputError(
            f"study.window is {list(settings.window)}; give fractions of the domain, such as [0.1, 0.9]"
        )
    replicates = settings.replicates or max(math.ceil(round(20 / delta, 6)), 100)
    norms = _listed(settings.norm) or default_norms(spec.model)
    if len(set(norms)) < len(norms):
        raise InputError("study.norm lists a norm twice; list each once")
    kl = min(_DEFAULT_KL if settings.kl is True else int(settings.kl), replicates)
    return Point(index, spec, sweep, n, replicates, delta, tuple(norms), settings.window, kl)


def make_plan(spec: Spec) -> Plan:
    settings = convert(spec.study, StudySettings, "study")
    sizes = sorted(_listed(settings.n) or _DEFAULT_SIZES)
    if len(set(sizes)) < len(sizes):
        raise InputError("study.n lists a sample size twice; list each once, and raise study.replicates")
    swept = dict(sorted(_swept(settings.sweep or {}), key=lambda item: item[0]))
    if (count := len(sizes) * math.prod(map(len, swept.values()))) > MAX_POINTS:
        raise InputError(f"study.n and study.sweep make {count} points; the limit is {MAX_POINTS}")
    sweeps = (dict(zip(swept, values, strict=True)) for values in product(*swept.values()))
    series = tuple(
        tuple(_point(i * len(sizes) + j, spec, sweep, n) for j, n in enumerate(sizes))
        for i, sweep in enumerate(sweeps)
    )
    rates = tuple(_listed(settings.rate))
    if len(rates) not in (0, count := len(series[0][0].norms)):
        raise InputError(f"study.rate has {len(rates)} exponent(s) for {count} norm(s); give one a norm")
    return Plan(spec, series, rates)
