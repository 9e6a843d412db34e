"""The commands that measure a result or set it beside theory: analyze, bounds, laplace and report."""

from pathlib import Path
from typing import Any

import click

import spdebayes
from spdebayes.cli.shared import (
    PATH,
    finish,
    force_option,
    json_option,
    model_option,
    processes_option,
    set_option,
    threads_option,
)

_delta_option = click.option(
    "--delta", type=float, help="The mass outside the radius. Default: the spec's, or 0.05."
)


@click.command()
@click.argument("path", type=PATH, metavar="RUN.h5|DIR")
@_delta_option
@json_option
def analyze(path: Path, delta: float | None, as_json: bool) -> None:
    """Show a run's moments and radius beside theory, or merge a study."""
    finish(spdebayes.analyze(path, delta), as_json)


@click.command()
@click.argument("spec", type=PATH)
@_delta_option
@click.option("--printed", is_flag=True, help="Add Theorem 3.1 as the paper prints it.")
@set_option
@json_option
def bounds(spec: Path, as_json: bool, **options: Any) -> None:
    """Show a spec's assumptions, bounds and exact values, without sampling."""
    finish(spdebayes.bounds(spec, **options), as_json)


@click.command()
@click.argument("path", type=PATH, metavar="RUN.h5")
@click.option(
    "--hessian",
    type=click.Choice(["observed", "fisher"]),
    default="observed",
    show_default=True,
    help="The Hessian at the MAP (Theorem 4.2), or the Fisher information at the truth (Theorem 4.1).",
)
@click.option("--draws", type=int, help="Fresh draws to measure with, over all chains.")
@model_option
@threads_option
@processes_option
@json_option
def laplace(path: Path, as_json: bool, **options: Any) -> None:
    """Measure the error of the Laplace approximation, and the evidence."""
    finish(spdebayes.laplace(path, **options), as_json)


@click.command()
@click.argument("source", type=PATH, metavar="RUN.h5|DIR")
@click.option(
    "-o", "--output", type=PATH, metavar="REPORT.html", help="Default: RUN.html, or DIR/report.html."
)
@click.option("--figures", type=PATH, metavar="DIR", help="Also save each plot in this folder.")
@click.option(
    "--format", type=click.Choice(["pdf", "png", "svg"]), default="pdf", help="Of those plots. Default: pdf."
)
@click.option("--tables", type=PATH, metavar="DIR", help="Also save each table in this folder, as CSV.")
@_delta_option
@click.option("--level", type=float, default=0.95, help="The mass inside credible bands. Default: 0.95.")
@force_option
@json_option
def report(source: Path, as_json: bool, **options: Any) -> None:
    """Write one self-contained page for a run or a study."""
    finish(spdebayes.report(source, **options), as_json)


COMMANDS = [analyze, bounds, laplace, report]
