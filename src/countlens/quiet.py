"""Keeps other libraries from printing on our behalf, and restores their settings afterwards."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# The library prints nothing; the command line turns this on for a terminal.
SHOW_DOWNLOADS = ContextVar("show_downloads", default=False)


@contextmanager
def quiet_loggers(level: int, *names: str) -> Iterator[None]:
    levels = {logger: logger.level for logger in map(logging.getLogger, names)}
    try:
        for logger in levels:
            logger.setLevel(level)
        yield
    finally:
        for logger, before in levels.items():
            logger.setLevel(before)
