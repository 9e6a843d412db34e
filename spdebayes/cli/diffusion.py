"""The command for a user's time series: fit diffusion."""

from pathlib import Path
from typing import Any

import click

import spdebayes
from spdebayes.cli.shared import PATH, finish, force_option, json_option, set_option, threads_option

_POSITIVE = click.FloatRange(0, min_open=True)


@click.command("diffusion")
@click.argument("tables", type=PATH, nargs=-1, required=True, metavar="TABLE...")
@click.option("--x", metavar="COL", help="The values.")
@click.option("--time", metavar="COL", help="Their times, as numbers or dates.")
@click.option("--dt", type=_POSITIVE, help="The time between rows, in place of --time.")
@click.option("--lag", type=float, default=1, metavar="L", help="Fit every L-th observation.")
@click.option("--period", type=_POSITIVE, help="The values are angles with this period.")
@click.option("--walls", type=float, nargs=2, metavar="A B", help="The path is reflected at these values.")
@click.option("--group", metavar="COL", help="Tells the trajectories of one table apart.")
@click.option("--missing", multiple=True, metavar="VALUE", help="A further marker of missing values.")
@click.option("-o", "--output", type=PATH, metavar="RUN.h5", help="Keep the run, for predict and report.")
@click.option("--at", metavar="X,X,...|TABLE", help="Points to give the curves at. Default: a grid.")
@click.option("--table", type=PATH, metavar="OUT.csv", help="Write every curve with its band.")
@click.option("--simultaneous", is_flag=True, help="Add the simultaneous bands to the table.")
@click.option("--level", type=float, default=0.95, show_default=True, help="The bands' probability.")
@click.option("--unchecked", is_flag=True, help="Give the curves even if the fit is not reliable.")
@click.option("--splines", type=int, help="Fix the likelihood's resolution. Default: as fine as needed.")
@click.option("--seed", type=click.IntRange(0), default=0)
@set_option
@threads_option
@force_option
@json_option
def diffusion(tables: tuple[Path, ...], missing: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Drift, sigma, free energy and relaxation times of a time series.

    A column is a name, or a position counted from 1. Each TABLE holds trajectories of its own.
    """
    finish(
        spdebayes.fit("diffusion", list(tables), missing=list(missing) or None, progress=True, **options),
        as_json,
    )
