"""The commands that set results beside theory: analyze and bounds."""

from pathlib import Path
from typing import Any

import click

import spdebayes
from spdebayes.cli.shared import PATH, finish, json_option, set_option

delta_option = click.option(
    "--delta", type=float, help="The mass outside the radius. Default: the spec's, or 0.05."
)


@click.command()
@click.argument("path", type=PATH, metavar="RUN.h5|DIR")
@delta_option
@json_option
def analyze(path: Path, delta: float | None, as_json: bool) -> None:
    """Show a run's moments and radius beside theory, or merge a study."""
    finish(spdebayes.analyze(path, delta), as_json)


@click.command()
@click.argument("spec", type=PATH)
@delta_option
@click.option("--printed", is_flag=True, help="Add Theorem 3.1 as the paper prints it.")
@set_option
@json_option
def bounds(spec: Path, as_json: bool, **options: Any) -> None:
    """Show a spec's assumptions, bounds and exact values, without sampling."""
    finish(spdebayes.bounds(spec, **options), as_json)


COMMANDS = [analyze, bounds]
