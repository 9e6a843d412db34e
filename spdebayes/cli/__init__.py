"""The command line: each command parses, calls one verb and prints. Verbs are imported when called."""

import gc
import sys

import click

from spdebayes import __version__
from spdebayes.cli import analysing, fitting, running
from spdebayes.cli.shared import Commands


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Bayesian inference over functions with Langevin SPDE chains.

    Exit status: 0 done, 2 bad input, 3 the answer is not reliable, 1 any other failure.
    """


for _module in (running, analysing, fitting):
    for _command in _module.COMMANDS:
        main.add_command(_command)


def program() -> None:
    """`main` as a whole process."""
    try:
        main(prog_name="spdebayes")
    finally:
        # Python's last search for cycles takes a quarter of a short command. Our files are closed by now,
        # but a user's code may count on that search to close its own.
        if not any(name.startswith("spdebayes_model_") for name in list(sys.modules)):
            gc.freeze()
