"""The command that writes a page: report."""

from pathlib import Path
from typing import Any

import click

import spdebayes
from spdebayes.cli.shared import PATH, finish, force_option, json_option
from spdebayes.cli.theory import delta_option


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
@delta_option
@click.option("--level", type=float, default=0.95, help="The mass inside credible bands. Default: 0.95.")
@force_option
@json_option
def report(source: Path, as_json: bool, **options: Any) -> None:
    """Write one self-contained page for a run or a study."""
    finish(spdebayes.report(source, **options), as_json)


COMMANDS = [report]
