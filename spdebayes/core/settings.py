"""Checked settings: one table of a spec becomes one frozen struct."""

import math
import os
import re
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, TypeVar

import msgspec

from spdebayes.core.errors import InputError, unknown
from spdebayes.core.limits import MAX_MODES

Positive = Annotated[float, msgspec.Meta(gt=0)]
Probability = Annotated[float, msgspec.Meta(gt=0, lt=1)]
Modes = Annotated[int, msgspec.Meta(ge=1, le=MAX_MODES)]


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Base of every table. Subclasses pass `frozen=True, kw_only=True`."""


S = TypeVar("S", bound=Settings)


def _distribution(frozen: Any, key: str) -> dict[str, Any]:
    """A frozen SciPy distribution as a table, so that a stored spec keeps it without code."""
    from scipy import stats

    law = frozen.dist
    if not (hasattr(law, "pdf") and isinstance(vars(stats).get(law.name), law.__class__)):
        raise InputError(f"{key} must be one of the continuous distributions of scipy.stats")
    names = [*(law.shapes or "").replace(",", " ").split(), "loc", "scale"]
    return {"distribution": law.name, "parameters": dict(zip(names, frozen.args, strict=False)) | frozen.kwds}


def plain(value: Any, key: str) -> Any:
    """The value in built-in types, as TOML would give it, so that arrays and paths serve in a dict."""
    if isinstance(value, Settings):
        return plain(msgspec.to_builtins(value), key)
    if isinstance(value, Mapping):
        return {
            name: plain(item, f"{key}.{name}".lstrip(".")) for name, item in value.items() if item is not None
        }
    if hasattr(value, "dist") and hasattr(value, "ppf"):
        return plain(_distribution(value, key), key)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return [plain(item, key) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{key} is {value}; it must be a finite number")
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _choices(kind: Any, place: str) -> list[str]:
    """The keys of the table at a place such as ".a.b", or the words that the key there may hold."""
    info: Any = msgspec.inspect.type_info(kind)
    for name in re.findall(r"\.(\w+)", place):
        info = next(field.type for field in info.fields if field.encode_name == name)
        options = getattr(info, "types", [info])
        options = [getattr(option, "item_type", option) for option in options]  # a list of tables
        info = next((o for o in options if hasattr(o, "fields") or hasattr(o, "values")), info)
    return [*map(str, getattr(info, "values", ())), *(f.encode_name for f in getattr(info, "fields", ()))]


@cache
def _bulk_keys(kind: Any) -> list[str]:
    return [field.encode_name for field in msgspec.structs.fields(kind) if field.type is Any]


def convert(table: Any, kind: type[S], name: str) -> S:
    """Check a table against its settings. `name` is the table's place in the spec, for errors.

    The value of a key typed `Any`, such as a data frame, is passed through untouched.
    """
    checked, bulk = table, {}
    if isinstance(table, Mapping):
        bulk = {key: table[key] for key in _bulk_keys(kind) if table.get(key) is not None}
        checked = {key: value for key, value in table.items() if key not in bulk}
    elif not isinstance(table, Settings):
        raise InputError(f"{name} must be a table")
    try:
        # Not strict, so that 1e4 serves where an integer is expected.
        return msgspec.convert(plain(checked, name) | bulk, kind, strict=False)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$")
        place = place.rstrip("`")
        where = (name + place).lstrip(".")
        if stray := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
            raise unknown(f"{where or 'spec'} key", stray[1], _choices(kind, place)) from None
        if (word := re.fullmatch(r"Invalid enum value '(.*)'", cause)) and (words := _choices(kind, place)):
            raise unknown(where, word[1], words) from None
        cause = cause.replace("Object missing required field", "missing the key").replace("enum ", "")
        raise InputError(f"{where or 'spec'}: {cause[0].lower()}{cause[1:]}") from None
