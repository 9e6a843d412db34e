"""The command `study`."""

from pathlib import Path
from typing import Any

import click

import spdebayes
from spdebayes.cli.shared import PATH, finish, json_option, processes_option, set_option, threads_option


@click.command()
@click.argument("spec", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, metavar="DIR", help="The folder for its parts.")
@set_option
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
@click.option("--shard", metavar="I/N", help="Do only share I of N, counting from 0. Shards share DIR.")
@click.option("--table", type=PATH, metavar="OUT.csv", help="Also write the rows as CSV.")
@threads_option
@processes_option
@click.option("--force", is_flag=True, help="Replace another study in DIR, and overwrite the table.")
@json_option
def study(spec: Path, as_json: bool, **options: Any) -> None:
    """Estimate the contraction radius across n, and its slope.

    The spec's [study] table lists the sample sizes. The same command again resumes.
    """
    finish(spdebayes.study(spec, progress=True, **options), as_json)


COMMANDS = [study]
