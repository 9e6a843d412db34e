"""A page as one HTML file that loads nothing and runs nothing."""

import base64
import math
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from spdebayes import __version__
from spdebayes.core.digits import told_apart
from spdebayes.core.results import cell
from spdebayes.reporting.page.content import Page

_DIGITS = 4


def _text(value: Any) -> str:
    """Four significant digits; exported tables keep them all."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if not isinstance(value, float):
        return cell(value)
    is_whole = abs(value) < 1e10 and (value.is_integer() or abs(value) >= 1000)
    return (f"{value:,.0f}" if is_whole else f"{value:#.{_DIGITS}g}").replace("inf", "∞").replace("-", "−")


def _rows(columns: Mapping[str, Sequence[Any]]) -> list[tuple[str, ...]]:
    """A table as text, with more digits where four would not tell its numbers apart."""
    texts = told_apart(columns, _DIGITS, _text)
    for name in filter(lambda name: _is_numeric(columns[name]), columns):
        texts[name] = [text.replace("-", "−") for text in texts[name]]
    return list(zip(*texts.values(), strict=True))


def _is_numeric(column: Sequence[Any]) -> bool:
    return all(value is None or (isinstance(value, Real) and not isinstance(value, bool)) for value in column)


def _sentence(text: str) -> str:
    """Messages are written for one line of a terminal. A first word that may be a key or a symbol stays."""
    first = text.split(" ", 1)[0]
    capital = text[:1].upper() if first.isalpha() and (len(first) > 1 or first == "a") else text[:1]
    return capital + text[1:] + ("" if text.endswith(".") else ".")


def render(page: Page, images: Mapping[str, bytes]) -> str:
    """`images` holds each plot as SVG. They go into <img> elements, where a browser treats them as inert."""
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"text": _text, "sentence": _sentence, "rows": _rows}
    environment.tests["numeric"] = _is_numeric
    template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    encoded = {name: base64.b64encode(image).decode() for name, image in images.items()}
    return template.render(page=page, images=encoded, version=__version__)
