"""Options, printing and exit statuses that all commands share."""

import errno
import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from spdebayes.core.results import Result

PATH = click.Path(path_type=Path, readable=False)
_DIVERSION = "spdebayes.diversion"
_PAGE = (110, 24)
"""The columns and lines that are assumed where there is no terminal."""


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """Whatever a user's model prints, from Python, from compiled code or from a worker process."""
    import ctypes

    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)
        os.dup2(kept, 1)
        os.close(kept)


def _reserve_output(context: click.Context, _: click.Parameter, as_json: bool) -> bool:
    """Keep standard output for the JSON object, until `show` prints it."""
    context.meta[_DIVERSION] = diversion = context.find_root().with_resource(ExitStack())
    if as_json and not context.resilient_parsing:
        diversion.enter_context(_output_to_stderr())
    return as_json


json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_reserve_output, help="Print one JSON object."
)
force_option = click.option("--force", is_flag=True, help="Overwrite an existing output.")
threads_option = click.option("--threads", type=click.IntRange(1, 4096), help="Default: all allowed CPUs.")
set_option = click.option(
    "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override a spec key."
)
processes_option = click.option(
    "--processes",
    type=click.IntRange(1, 4096),
    default=1,
    help="Workers for a user's model that is not jitted.",
)
model_option = click.option("--model", metavar="FILE.py:MAKE", help="The factory of a user's model.")


class Commands(click.Group):
    """Turns the failures that a user can act on into one line and an exit status."""

    def invoke(self, ctx: click.Context) -> Any:
        from spdebayes.cli.failures import explain, leaving_when_stuck  # not for `--help`

        # Apple's BLAS reads this as it loads, and cannot be held to one thread later as the others are.
        os.environ.setdefault("VECLIB_MAXIMUM_THREADS", "1")
        try:
            with leaving_when_stuck():
                return super().invoke(ctx)
        except BaseException as error:
            if (told := explain(error)) is None:
                raise
        click.echo(f"Error: {told.line}", err=True)
        raise click.exceptions.Exit(told.status)


def show(text: str) -> None:
    """Print a command's answer on standard output."""
    click.get_current_context().meta[_DIVERSION].close()
    try:
        click.echo(text)
    except OSError as error:
        if error.errno != errno.EPIPE:
            error.filename = "standard output"
            sys.stdout = None  # or Python would try again as it exits
        raise


def finish(result: "Result", as_json: bool) -> None:
    """Print a result; exit with status 3 if it is not reliable."""
    if as_json:
        show(json.dumps(result.to_dict(), allow_nan=False))
    else:
        show(result.as_text(shutil.get_terminal_size(_PAGE).columns))
    if not result.reliable:
        raise click.exceptions.Exit(3)
