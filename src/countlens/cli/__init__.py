"""The command line: thin shells that parse, delegate and print.

Each command imports what it needs when it runs, so that `--help` and a crowd count stay quick.
"""

import io
import sys

import typer

from countlens.cli import check, count, demo, evaluate, explain, export, models, serve, study, train
from countlens.cli.console import exit_status, say_error
from countlens.errors import CountlensError, UsageError
from countlens.quiet import SHOW_DOWNLOADS

app = typer.Typer(
    help="Count crowds, or the things that a phrase describes, in pictures.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    count.count,
    demo.demo,
    serve.serve,
    check.check,
    evaluate.evaluate,
    train.train,
    export.export,
    explain.explain,
    study.study,
):
    app.command()(command)
app.add_typer(models.app, name="models")


def main(arguments: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    SHOW_DOWNLOADS.set(sys.stderr.isatty())
    try:
        app(arguments, prog_name="countlens")
    except CountlensError as error:
        say_error(error)
        sys.exit(exit_status(error))
    except ModuleNotFoundError as error:  # as after the install without torch
        say_error(UsageError(f"this needs {error.name}: run pip install . in the countlens folder"))
        sys.exit(2)
