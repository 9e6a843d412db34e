"""What every figure shares: colours, axes, literal text, and saving. Nothing here imports pyplot."""

import io
import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import Formatter, LogLocator, MaxNLocator, NullFormatter

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.io.files import PathLike, writing

# The palette of Okabe and Ito. Roles differ in their dashes too, so that they survive in greyscale.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
INK, GREY = "#1a1a1a", "#6b6b6b"
SERIES = (BLUE, ORANGE, GREEN, PURPLE, SKY, VERMILION)
MARKERS = "os^Dv<"

ESTIMATE: dict[str, Any] = {"color": BLUE, "linewidth": 1.8}
EXACT: dict[str, Any] = {"color": INK, "linewidth": 1.2, "linestyle": (0, (4, 2.5))}
BOUND: dict[str, Any] = {"color": VERMILION, "linewidth": 1.5, "linestyle": (0, (6, 1.5, 1, 1.5))}
INNER: dict[str, Any] = {"color": BLUE, "alpha": 0.26, "linewidth": 0}
OUTER: dict[str, Any] = {"color": BLUE, "alpha": 0.13, "linewidth": 0}
BARS: dict[str, Any] = {"color": BLUE, "alpha": 0.4, "linewidth": 0, "fill": True}
OUTLINE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "label": "data", "zorder": 2.2}

WIDTH = 8.0
"""Inches."""
FORMATS = ("pdf", "png", "svg")

# Journals refuse Matplotlib's default Type 3 fonts. The salt makes the same figure give the same bytes.
_SAVING = {"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "spdebayes", "savefig.dpi": 200}
_UNDATED = {
    "pdf": {"CreationDate": None},
    "svg": {"Date": None, "Creator": None, "Type": None, "Format": None},
}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_LONGEST, _LEGEND_LETTERS = 60, 125
_RC_LOCK = threading.RLock()


class Drawing(Figure):
    """A figure that shows itself in a notebook, which otherwise takes pyplot."""

    def _repr_png_(self) -> bytes:
        return rendered(self, "png", dpi=110)


@contextmanager
def _settings(values: dict[Any, Any]) -> Iterator[None]:
    with _RC_LOCK, matplotlib.rc_context(values):
        yield


@contextmanager
def house_style() -> Iterator[None]:
    """Matplotlib's defaults for a while, so that a report does not depend on the user's matplotlibrc."""
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if "backend" not in key}
    with _settings(defaults | {"font.size": 9.5}):
        yield


def literal(text: str, longest: int = _LONGEST) -> dict[str, Any]:
    """Properties of a Text that shows a user's words as they are, whatever the rc settings say."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    short = text if len(text) <= longest else f"{text[: longest - 1]}…"
    return {"text": short, "parse_math": False, "usetex": False}


def panels(
    count: int = 1, columns: int = 1, height: float = 3.6, ax: Any = None, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """A new figure of `count` axes, each row `height` inches high; or the caller's `ax`, one or several."""
    if ax is not None:
        given = [ax] if isinstance(ax, Axes) else list(getattr(ax, "flat", ax))
        if len(given) != count:
            raise InputError(
                f"this plot has {count} panel(s) and ax holds {len(given)}; give one Axes for each"
            )
        return given[0].figure.figure, given
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    layout = ConstrainedLayoutEngine(w_pad=0.07, h_pad=0.06)
    figure = Drawing(figsize=(WIDTH, height * rows + 0.4), layout=layout)
    places = [0] * (rows * columns - count) + list(range(count))  # the first panel takes any spare room
    mosaic = figure.subplot_mosaic(np.reshape(places, (rows, columns)).tolist(), **shared)
    axes = list(mosaic.values())
    figure.align_ylabels(axes)
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
        each.spines[["left", "bottom"]].set_color(GREY)
        each.tick_params(which="both", color=GREY)
        for axis in (each.xaxis, each.yaxis):
            axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
    return figure, axes


def label(ax: Axes, x: str | None = None, y: str | None = None, title: str | None = None) -> None:
    for place, text in ((ax.xaxis.label, x), (ax.yaxis.label, y), (ax.title, title)):
        if text is not None:
            place.set(**literal(text))
    if title is not None:
        ax.title.set_fontsize("medium")


def legend(ax: Axes, *, own_figure: bool, beside: bool = False, fewest: int = 2) -> None:
    """Below or beside a figure of ours, where it hides nothing; inside a caller's axes."""
    entries = {name: handle for handle, name in zip(*ax.get_legend_handles_labels(), strict=True)}
    if len(entries) < fewest:
        return
    keys = list(entries.values()), list(entries)
    options: dict[str, Any] = {"frameon": False, "fontsize": "small", "handlelength": 2.6}
    if not own_figure:
        box = ax.legend(*keys, **options)
    elif beside:
        box = ax.legend(*keys, loc="upper left", bbox_to_anchor=(1.01, 1), **options)
    else:
        rows = math.ceil(sum(len(name) + 8 for name in entries) / _LEGEND_LETTERS)
        box = ax.figure.legend(
            *keys, loc="outside lower center", ncols=math.ceil(len(entries) / rows), **options
        )
    for key in box.get_lines():  # the points of a large data set are too faint to serve as their own key
        key.set(markersize=max(key.get_markersize(), 4), alpha=max(key.get_alpha() or 1, 0.5))
    for text in box.get_texts():
        text.set(**literal(text.get_text()))


def stamp(ax: Axes, warning: str | None, *, own_figure: bool) -> None:
    """A warning goes into the figure itself, so that it cannot be published without."""
    if warning:
        style: dict[str, Any] = {"color": VERMILION, "fontweight": "bold"}
        if own_figure:
            ax.figure.suptitle(warning, fontsize="medium", **style)
        else:
            ax.set_title(warning, loc="right", fontsize="small", **style)


class _Powers(Formatter):
    """Decimals if all the ticks in view are short as such, and otherwise powers of ten."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        assert self.axis is not None
        low, high = sorted(self.axis.get_view_interval())
        if (low > 1e-4 and high < 1e4) or (low > 1e-5 and high < min(1e6, 100 * low)):
            return f"{x:g}"
        mantissa, exponent = f"{x:.6e}".split("e")
        power = f"10{str(int(exponent)).translate(_SUPERSCRIPTS)}"
        return power if float(mantissa) == 1 else f"{float(mantissa):g}×{power}"


class _RoundNumbers(LogLocator):
    """Powers of ten; with 2 and 5 between them, or evenly spaced numbers, as the range narrows."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        decades = abs(math.log10(vmax / vmin)) if min(vmin, vmax) > 0 else math.inf
        if decades < 0.8:
            ticks = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(vmin, vmax)
            return [tick for tick in ticks if tick > 0]
        return LogLocator(subs=(1, 2, 5) if decades < 2 else (1,), numticks=9).tick_values(vmin, vmax)


def logarithmic(ax: Axes, *sides: Literal["x", "y"]) -> None:
    """Log axes labelled in plain text: mathtext is slow to start."""
    for side in sides:
        getattr(ax, f"set_{side}scale")("log")
        axis = getattr(ax, f"{side}axis")
        axis.set_major_locator(_RoundNumbers())
        axis.set_major_formatter(_Powers())
        axis.set_minor_formatter(NullFormatter())


def drawable(values: Any) -> Array:
    """NaN, which leaves a gap, for what is None, infinite or so large that an axis would overflow."""
    values = np.array(values, dtype=float)
    return np.where(np.abs(values) < 1e150, values, np.nan)


def percent(share: float) -> str:
    return f"{100 * share:.10g}%"


def rendered(figure: Figure, kind: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    with _settings(_SAVING), warnings.catch_warnings():
        if kind == "svg":  # its text is set by the viewer, in the viewer's fonts
            warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(buffer, format=kind, metadata=_UNDATED.get(kind), **options)
    return buffer.getvalue()


def save(figure: Figure, path: PathLike, force: bool = False) -> None:
    """Write a figure as PDF, PNG (200 dots an inch) or SVG, as the name's ending says."""
    if (kind := Path(path).suffix.lower().lstrip(".")) not in FORMATS:
        raise InputError(f"cannot tell the format of {path}; end its name in .pdf, .png or .svg")
    with writing(path, force) as draft:
        draft.write_bytes(rendered(figure, kind))
