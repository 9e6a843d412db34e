"""The commands for a user's own data: fit, predict and compare."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import spdebayes
from spdebayes.cli.shared import PATH, finish, force_option, json_option, set_option, threads_option

Decorator = Callable[[Any], Any]
_POSITIVE = click.FloatRange(0, min_open=True)


def _together(*decorators: Decorator) -> Decorator:
    """One decorator that acts as these would, written one above the other."""

    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _column(name: str, text: str, required: bool = False) -> Decorator:
    return click.option(f"--{name}", metavar="COL", required=required, help=text)


def _family(names: str) -> Decorator:
    return click.option("--family", metavar="NAME", help=f"The law of y: {names}. Default: the data decide.")


def _key(text: str) -> str | int:
    """A position as a number, so that plots call it "column 3". A column of that name still comes first."""
    return int(text) if re.fullmatch(r"[1-9][0-9]{0,2}", text) else text


def _result_options(table: str = "Write the points, then mean, lower and upper.") -> Decorator:
    at = "Points to predict at; with a formula, a table of its columns. Default: a grid, or a formula's rows."
    return _together(
        click.option("--at", metavar="X,X,...|TABLE", help=at),
        click.option("--table", type=PATH, metavar="OUT.csv", help=table),
        click.option("--simultaneous", is_flag=True, help="Add the simultaneous band to the table."),
        click.option("--level", type=float, default=0.95, show_default=True, help="The bands' probability."),
    )


_SLOPE_OPTIONS = _together(
    click.option(
        "--derivative", type=int, default=0, metavar="1", help="Give the slope, in the data's units."
    ),
    _column("along", "The column that the slope is along, if there are several."),
)
_INTERVAL = click.option(
    "--interval",
    type=click.Choice(["credible", "prediction"]),
    default="credible",
    help="Limits for the curve (the default), or for a new observation.",
)
_RUN_OPTIONS = _together(
    click.option("--missing", multiple=True, metavar="VALUE", help="A further marker of missing values."),
    click.option(
        "-o", "--output", type=PATH, metavar="RUN.h5", help="Keep the run, for predict, compare and report."
    ),
    click.option("--seed", type=click.IntRange(0), default=0, help="Of the random numbers. Default: 0."),
    set_option,
    threads_option,
    force_option,
    json_option,
)
_UNCHECKED = click.option("--unchecked", is_flag=True, help="Give the curve even if the run is not reliable.")
_FORMULA = click.option(
    "--formula", metavar="TEXT", help='In place of --x and --y: "y ~ s(a) + b + (1 | id)".'
)
_TERMS = """\b
The terms of a formula are joined by +:
  s(a)  s(a, b)        a smooth curve, or a surface
  s(a, period=12)      a curve that repeats
  s(a, by=g)           a curve for each level of g
  a  log(a)  a:b  a*b  linear terms; a column of text is a factor
  (1 | id)  (a | id)   an effect, or a line, for each group
  offset(a)            a term whose coefficient is 1
A name with spaces goes in `backticks`."""
_WEIGHTS = _column("weights", "The weight of each row.")
_SECOND = _column("y", "The second coordinate, as an alternative to a second --x.")
_INDEPENDENT = click.option(
    "--independent", "correlated", flag_value=False, default=None, help="The order of the rows means nothing."
)


@click.group()
def fit() -> None:
    """Fit a function to a table of data, with nothing to tune.

    Choose the kind of data below, and name the columns with --x and --y, or with --formula.
    """


def _fit(kind: str, data: Any, missing: tuple[str, ...], as_json: bool, **options: Any) -> None:
    finish(spdebayes.fit(kind, data, missing=list(missing) or None, progress=True, **options), as_json)


def _add_function(kind: str, text: str, *own: Decorator) -> None:
    has_response = _FORMULA in own

    @fit.command(
        kind,
        help=f"{text}\n\nA column is a name, or a position counted from 1.",
        epilog=_TERMS if has_response else None,
    )
    @click.argument("data", type=PATH, metavar="TABLE")
    @click.option("--x", multiple=True, metavar="COL", help="The argument. Give it twice for a surface.")
    @_together(*own)
    @click.option(
        "--window", metavar="A,B[,C,D]|FILE", help="Where x could have been seen: ends, or a polygon."
    )
    @click.option("--amplitude", type=_POSITIVE, help="Fix the prior's standard deviation.")
    @click.option("--length", type=_POSITIVE, help="Fix the length scale, in the units of the first x.")
    @click.option("--smoothness", type=_POSITIVE, help="Of the Matern prior. Default: 1.5.")
    @_result_options()
    @_SLOPE_OPTIONS
    @_together(*[_INTERVAL] * has_response)
    @_RUN_OPTIONS
    def command(x: tuple[str, ...], window: str | None, **options: Any) -> None:
        for name in filter(options.get, ("y", "weights", "exposure", "trials")):
            options[name] = _key(options[name])
        axes = _key(x[0]) if len(x) == 1 else list(map(_key, x)) or None
        _fit(kind, x=axes, window=window or None, **options)


_add_function(
    "regression",
    "The mean of noisy measurements.",
    _FORMULA,
    _column("y", "The measurements."),
    _WEIGHTS,
    _family("gaussian, student, gamma or lognormal"),
    click.option("--noise", type=_POSITIVE, help="Fix the noise's standard deviation."),
    click.option(
        "--correlated/--independent",
        default=None,
        help="Whether the noise is correlated from row to row. Default: the data decide.",
    ),
)
_add_function(
    "binary",
    "The probability of a yes.",
    _FORMULA,
    _column("y", "Two labels, or successes."),
    _family("binomial or beta-binomial"),
    _column("trials", "The number of trials."),
    _WEIGHTS,
    _INDEPENDENT,
)
_add_function(
    "counts",
    "The rate behind counts.",
    _FORMULA,
    _column("y", "The counts."),
    _family("poisson or negative-binomial"),
    _column("exposure", "The time or size at risk."),
    _WEIGHTS,
    _INDEPENDENT,
)
_add_function("points", "The intensity of events in time or in a plane.", _SECOND)
_add_function("density", "The density that the rows were drawn from.", _SECOND, _WEIGHTS)


@fit.command()
@click.argument("tables", type=PATH, nargs=-1, required=True, metavar="TABLE...")
@_column("x", "The values.")
@_column("time", "Their times, as numbers or dates.")
@click.option("--dt", type=_POSITIVE, help="The time between rows, in place of --time.")
@click.option("--lag", type=float, default=1, metavar="L", help="Fit every L-th observation.")
@click.option("--period", type=_POSITIVE, help="The values are angles with this period.")
@click.option("--walls", type=float, nargs=2, metavar="A B", help="The path is reflected at these values.")
@_column("group", "Tells the trajectories of one table apart.")
@click.option("--splines", type=int, help="Fix the likelihood's resolution. Default: as fine as needed.")
@_result_options(table="Write every curve with its band.")
@_UNCHECKED
@_RUN_OPTIONS
def diffusion(tables: tuple[Path, ...], **options: Any) -> None:
    """Drift, sigma, free energy and relaxation times of a time series.

    A column is a name, or a position counted from 1. Each TABLE holds trajectories of its own.
    """
    _fit("diffusion", list(tables), **options)


@click.command()
@click.argument("path", type=PATH, metavar="RUN.h5")
@_result_options()
@click.option("--term", metavar="TERM", help='One term of the formula, such as "s(age)", or its column.')
@_SLOPE_OPTIONS
@_INTERVAL
@_UNCHECKED
@force_option
@json_option
def predict(path: Path, as_json: bool, **options: Any) -> None:
    """Give the curve of a stored run, at new points or on a grid.

    A smooth reaches 0.6 of the data's range beyond each end. For points further out, give --at to `fit`.
    With --term, --at needs only that term's columns. A prediction interval takes exposures, trials and
    weights from the columns of --at that have their names.
    """
    finish(spdebayes.predict(path, **options), as_json)


@click.command()
@click.argument("paths", type=PATH, nargs=-1, required=True, metavar="A.h5 B.h5...")
@json_option
def compare(paths: tuple[Path, ...], as_json: bool) -> None:
    """Rank fits of the same data by how well they predict a row that is left out.

    A higher elpd is better. A difference counts if it is over 4, and over twice its standard error.
    """
    finish(spdebayes.compare(*paths), as_json)


COMMANDS = [fit, predict, compare]
