"""The `kdps` program."""

import atexit
import gc
import inspect
import sys

import typer

from kdps.cli.answers import answers
from kdps.cli.boundary import boundary
from kdps.cli.compare import compare
from kdps.cli.converge import converge
from kdps.cli.demo import demo
from kdps.cli.diff import diff
from kdps.cli.export import export
from kdps.cli.flip import flip
from kdps.cli.map import map
from kdps.cli.measure import measure
from kdps.cli.options import Function
from kdps.cli.show import show
from kdps.cli.trace import trace
from kdps.errors import KdpsError
from kdps.escaping import visible

app = typer.Typer(
    help="How close is a language model to changing its answer?",
    epilog="Start with: kdps demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
GROUPS: dict[str, list[Function]] = {
    "Start here": [demo],
    "Ask a model": [answers, diff, flip, trace, measure],
    "Read the results": [show, map, export, compare],
    "Study the boundary": [boundary, converge],
}
for group, commands in GROUPS.items():
    for command in commands:
        about, _, example = inspect.cleandoc(command.__doc__ or "").partition("\n\nExample: ")
        app.command(help=about, epilog=f"Example: {example}", rich_help_panel=group)(command)


def main() -> None:
    """Exit codes: 0 done, 1 some prompts failed or a gate tripped, 2 bad usage or input, 130 interrupted."""
    atexit.register(gc.freeze)  # Else Python ends by walking the libraries' objects, which takes seconds.
    # By default the collector would walk a large run's results again and again as they are read.
    gc.set_threshold(50_000)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # For terminals that lack a prompt's letters.
    try:
        app(prog_name="kdps")
    except KdpsError as error:
        print(f"Error: {visible(str(error))}", file=sys.stderr)
        sys.exit(2)
