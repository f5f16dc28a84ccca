"""The waiting line for slow work, which keeps it off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from fastapi import HTTPException

# One thread has the network while the other decodes or writes its records.
_THREADS = 2
_SECONDS_TO_RETRY = 2


class Line:
    def __init__(self, length: int) -> None:
        """`length` counts the requests that wait and those that are being answered."""
        self._free = length  # only the event loop touches it
        self._threads = ThreadPoolExecutor(_THREADS, "countlens")

    async def do[Result](self, work: Callable[[], Result]) -> Result:
        if not self._free:
            retry = {"Retry-After": str(_SECONDS_TO_RETRY)}
            raise HTTPException(503, "the server is busy; try again shortly", retry)
        self._free -= 1
        try:
            return await asyncio.wrap_future(self._threads.submit(work))
        finally:
            self._free += 1
