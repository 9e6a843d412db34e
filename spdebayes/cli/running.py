"""The commands that sample: demo, init, run, resume and study."""

import json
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
    show,
    threads_option,
)


@click.command()
@click.option("-o", "--output", type=PATH, metavar="DIR", help="Default: a new folder, spdebayes-demo.")
@threads_option
@force_option
@json_option
def demo(as_json: bool, **options: Any) -> None:
    """Run 4096 chains on the paper's linear example, beside theory."""
    finish(spdebayes.demo(progress=True, **options), as_json)


@click.command()
@click.argument("kind")
@json_option
def init(kind: str, as_json: bool) -> None:
    """Print a commented spec that runs.

    KIND is linear, logcosh, quartic, phase-retrieval, regression, binary, counts, points, density,
    inverse, diffusion or python.
    """
    text = spdebayes.init(kind)
    show(json.dumps({"spec": text}) if as_json else text.removesuffix("\n"))


@click.command()
@click.argument("spec", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, metavar="RUN.h5", help="The file to write.")
@set_option
@threads_option
@processes_option
@force_option
@json_option
def run(spec: Path, as_json: bool, **options: Any) -> None:
    """Sample the posterior of a spec, and stream it to HDF5."""
    finish(spdebayes.run(spec, progress=True, **options), as_json)


@click.command()
@click.argument("path", type=PATH, metavar="RUN.h5")
@click.option("--draws", type=click.IntRange(1), help="Extend the run to this many draws in all.")
@model_option
@threads_option
@processes_option
@json_option
def resume(path: Path, as_json: bool, **options: Any) -> None:
    """Finish or extend a run."""
    finish(spdebayes.resume(path, progress=True, **options), as_json)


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


COMMANDS = [demo, init, run, resume, study]
