"""The commands for a user's own data: fit and predict."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import spdebayes
from spdebayes.cli.diffusion import diffusion
from spdebayes.cli.shared import PATH, finish, force_option, json_option, set_option, threads_option

Decorator = Callable[[Any], Any]
_POSITIVE = click.FloatRange(0, min_open=True)

_RESULT_OPTIONS = [
    click.option("--at", metavar="X,X,...|TABLE", help="Points to predict at. Default: a grid."),
    click.option("--table", type=PATH, metavar="OUT.csv", help="Write x, mean, lower, upper."),
    click.option("--simultaneous", is_flag=True, help="Add the simultaneous band to the table."),
    click.option("--level", type=float, default=0.95, show_default=True, help="The bands' probability."),
]


def _column(name: str, text: str, required: bool = False) -> Decorator:
    return click.option(f"--{name}", metavar="COL", required=required, help=text)


_WEIGHTS = _column("weights", "The weight of each row.")
_SECOND = _column("y", "The second coordinate, as an alternative to a second --x.")
_KINDS: dict[str, tuple[str, list[Decorator]]] = {
    "regression": (
        "The mean of noisy measurements.",
        [
            _column("y", "The measurements.", True),
            _WEIGHTS,
            click.option("--noise", type=_POSITIVE, help="Fix the noise's standard deviation."),
            click.option(
                "--correlated/--independent",
                default=None,
                help="Whether the noise is correlated from row to row. Default: the data decide.",
            ),
        ],
    ),
    "binary": (
        "The probability of a yes.",
        [
            _column("y", "Two labels, or successes.", True),
            _column("trials", "The number of trials."),
            _WEIGHTS,
        ],
    ),
    "counts": (
        "The rate behind counts.",
        [_column("y", "The counts.", True), _column("exposure", "The time or size at risk."), _WEIGHTS],
    ),
    "points": ("The intensity of events in time or in a plane.", [_SECOND]),
    "density": ("The density that the rows were drawn from.", [_SECOND]),
}
_INDEPENDENT = click.option(
    "--independent", "correlated", flag_value=False, default=None, help="The order of the rows means nothing."
)


def _key(text: str) -> str | int:
    """A position as a number, so that plots call it "column 3". A column of that name still comes first."""
    return int(text) if re.fullmatch(r"[1-9][0-9]{0,2}", text) else text


def _decorated(function: Any, decorators: list[Decorator]) -> Any:
    for decorator in reversed(decorators):
        function = decorator(function)
    return function


@click.group()
def fit() -> None:
    """Fit a function to a table of data, with nothing to tune."""


def _add_kind(kind: str, text: str, own: list[Decorator]) -> None:
    def command(data: Path, x: tuple[str, ...], window: str | None, as_json: bool, **options: Any) -> None:
        options |= {
            name: _key(options[name]) for name in ("y", "weights", "exposure", "trials") if options.get(name)
        }
        options |= {
            "x": _key(x[0]) if len(x) == 1 else list(map(_key, x)) or None,
            "window": window and window.split(","),
        }
        options["missing"] = list(options["missing"]) or None
        finish(spdebayes.fit(kind, data, progress=True, **options), as_json)

    decorators: list[Decorator] = [
        fit.command(kind, help=f"{text}\n\nA column is a name, or a position counted from 1."),
        click.argument("data", type=PATH, metavar="TABLE"),
        click.option("--x", multiple=True, metavar="COL", help="The argument. Give it twice for a surface."),
        *own,
        *([_INDEPENDENT] if kind in ("binary", "counts") else []),
        click.option("--missing", multiple=True, metavar="VALUE", help="A further marker of missing values."),
        click.option("--window", metavar="A,B[,C,D]", help="The range in which x could have been seen."),
        click.option(
            "-o", "--output", type=PATH, metavar="RUN.h5", help="Keep the run, for predict and report."
        ),
        *_RESULT_OPTIONS,
        click.option("--amplitude", type=_POSITIVE, help="Fix the prior's standard deviation."),
        click.option("--length", type=_POSITIVE, help="Fix the length scale, in the units of the first x."),
        click.option("--smoothness", type=_POSITIVE, help="Of the Matern prior. Default: 1.5."),
        click.option("--seed", type=click.IntRange(0), default=0),
        set_option,
        threads_option,
        force_option,
        json_option,
    ]
    _decorated(command, decorators)


for _kind, (_text, _own) in _KINDS.items():
    _add_kind(_kind, _text, _own)
fit.add_command(diffusion)


def _predict(path: Path, as_json: bool, **options: Any) -> None:
    """Give the curve of a stored run, at new points or on a grid."""
    finish(spdebayes.predict(path, **options), as_json)


predict = _decorated(
    _predict,
    [
        click.command("predict"),
        click.argument("path", type=PATH, metavar="RUN.h5"),
        *_RESULT_OPTIONS,
        click.option("--unchecked", is_flag=True, help="Give the curve even if the run is not reliable."),
        force_option,
        json_option,
    ],
)

COMMANDS = [fit, predict]
