"""Axes that are not plain numbers: dates, and values that span decades."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.ticker import StrMethodFormatter

from spdebayes.core.arrays import Array
from spdebayes.reporting.figures import style

_CROWDED = 0.15
"""A logarithmic axis helps if half the rows lie within this share of a plain one."""
_WIDEST = 1e6
"""An axis that reaches 0 is linear within at least 1 / this of its length."""


def as_dates(ax: Axes, side: str = "x") -> None:
    """Label an axis that counts days since 1970, which is Matplotlib's own count unless it was changed."""
    if date2num(np.datetime64("1970-01-01")) == 0:
        axis, locator = getattr(ax, f"{side}axis"), AutoDateLocator(maxticks=9)
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator))


def stretch(ax: Axes, x: Array) -> None:
    """Make the x axis logarithmic, if the data x crowd towards 0. Any zeros get a short linear piece."""
    low, high = x.min(), x.max()
    if low < 0 or np.median(x) > _CROWDED * high or not high > 0:
        return
    if low > 0:
        style.logarithmic(ax, "x")
    else:
        least = 10 ** np.floor(np.log10(max(x[x > 0].min(), high / _WIDEST)))
        ax.set_xscale("symlog", linthresh=least, linscale=0.5)
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    scale = ax.xaxis.get_transform()
    ends = scale.transform(np.array([low, high]))
    ax.set_xlim(*scale.inverted().transform(ends + 0.01 * np.ptp(ends) * np.array([-1, 1])))
