"""The `kdps` program."""

import argparse
import atexit
import gc
import inspect
import sys
from pathlib import Path

import typer

from kdps.cli import commands
from kdps.cli.demo import demo
from kdps.cli.flags import Function
from kdps.errors import KdpsError
from kdps.escaping import visible
from kdps.questions.table import QUESTIONS
from kdps.store.files import remove_claimed

app = typer.Typer(
    help="How close is a language model to changing its answer?",
    epilog="Start with: kdps demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_ASKING = {
    name: commands.command_for(kind) for name, kind in QUESTIONS.items() if not name.startswith("diff")
}
GROUPS: dict[str, list[Function]] = {
    "Start here": [demo],
    "Ask a model": [_ASKING.pop("answers"), commands.diff, *_ASKING.values()],
    "Read the results": [commands.show, commands.export],
    "Study the paper's surface": [commands.map, commands.boundary, commands.compare, commands.converge],
}
for group, members in GROUPS.items():
    for command in members:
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
        _withdraw_verdict(sys.argv[1:])
        app(prog_name="kdps")
    except KdpsError as error:
        print(f"Error: {visible(str(error))}", file=sys.stderr)
        sys.exit(2)


def _withdraw_verdict(arguments: list[str]) -> None:
    """Remove the earlier verdict of a `kdps diff` now, since Typer refuses a mistyped flag before the command runs."""
    only_asks = any(each in ("-h", "--help") or each.startswith("--dry") for each in arguments)
    if arguments[:1] == ["diff"] and not only_asks:
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("--out", nargs="?", type=Path)
        out = parser.parse_known_args(arguments)[0].out
        if out:
            remove_claimed(out, "diff")
