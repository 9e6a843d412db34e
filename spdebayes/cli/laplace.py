"""The command `laplace`."""

from pathlib import Path
from typing import Any

import click

import spdebayes
from spdebayes.cli.shared import PATH, finish, json_option, model_option, processes_option, threads_option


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


COMMANDS = [laplace]
