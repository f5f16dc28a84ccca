"""Results go to standard output; progress and messages go to standard error."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from countlens.errors import CountlensError, UsageError

_PROBLEMS_SHOWN = 40
_PIPE_WIDTH = 10_000  # a pipe has no edge to fold at


def plain(text: str) -> str:
    """Users' text may hold control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def say(message: str) -> None:
    print(plain(message), file=sys.stderr, flush=True)


def say_how_to_use(model: Path) -> None:
    from countlens.checkpoint import model_name

    say(f'Count with it: countlens count photo.jpg --model "{model_name(model)}"')


def say_error(error: CountlensError) -> None:
    say(f"error: {error}")


def exit_status(error: CountlensError) -> int:
    return 2 if isinstance(error, UsageError) else 1


def problem_reporter() -> Callable[[str], None]:
    """Prints a data set's problems, up to a screenful."""
    seen = 0

    def report(problem: str) -> None:
        nonlocal seen
        seen += 1
        if seen <= _PROBLEMS_SHOWN:
            say(f"warning: {problem}")
        elif seen == _PROBLEMS_SHOWN + 1:
            say("warning: there are more; 'countlens check' lists them all")

    return report


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(name, overflow="fold") for name in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text("" if cell is None else plain(str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH).print(table)


def row_printer(columns: Sequence[tuple[str, Sequence[str]]]) -> Callable[..., None]:
    """Prints a table as its rows come. A column is a heading, and texts that must fit below it."""
    from rich.cells import cell_len

    widths = [max(cell_len(plain(text)) for text in (name, *texts)) for name, texts in columns]
    waiting = [[plain(name) for name, _ in columns]]

    def print_row(*row: object) -> None:
        waiting.append([plain("" if cell is None else str(cell)) for cell in row])
        while waiting:
            cells = zip(waiting.pop(0), widths, strict=True)
            line = "  ".join(text + " " * (width - cell_len(text)) for text, width in cells)
            print(line.rstrip(), flush=True)

    return print_row


@contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    """Yields a function that takes the share done and a description. Only terminals show it."""
    if not sys.stderr.isatty():
        yield lambda done, description: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    # Results pass through the display only if they go to the same screen.
    with Progress(
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as progress:
        task = progress.add_task("", total=1)
        yield lambda done, description: progress.update(
            task, completed=done, description=escape(description)
        )


def track[Item](items: Sequence[Item]) -> Iterator[Item]:
    if len(items) < 2:
        yield from items
        return
    with progress_bar() as show:
        for number, item in enumerate(items):
            show(number / len(items), f"picture {number + 1} of {len(items)}")
            yield item
