"""Options, printing and exit statuses that all commands share."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from spdebayes.core.errors import InputError, UnreliableError

if TYPE_CHECKING:
    from spdebayes.core.results import Result

PATH = click.Path(path_type=Path)

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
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
        try:
            return super().invoke(ctx)
        except InputError as error:
            message, status = str(error), 2
        except UnreliableError as error:
            message, status = str(error), 3
        except KeyboardInterrupt as stop:
            message, status = str(stop) or "interrupted", 1
        click.echo(f"Error: {message}", err=True)
        raise click.exceptions.Exit(status)


def finish(result: "Result", as_json: bool) -> None:
    """Print a result; exit with status 3 if it is not reliable."""
    click.echo(json.dumps(result.to_dict(), allow_nan=False) if as_json else str(result))
    if not result.reliable:
        raise click.exceptions.Exit(3)
