"""Putting the server together, and running it."""

import mimetypes
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline

from countlens.errors import CountlensError, ModelError, OutputError, UsageError, one_line
from countlens.server import api, page_api
from countlens.server.access import Access
from countlens.server.guard import DOCS, Guard
from countlens.server.line import Line
from countlens.server.models import Served
from countlens.server.project import Conflict, Missing, Project
from countlens.server.roster import Roster
from countlens.server.tuning import Tuning

_STATIC = Path(__file__).parent / "static"
# The first that fits. All other errors are the request's own.
_STATUSES = {Missing: 404, Conflict: 409, UsageError: 422, OutputError: 507, ModelError: 500}


def create_app(
    served: Served,
    project: Project,
    access: Access,
    most_megabytes: float,
    most_waiting: int,
    warn: Callable[[str], None],
) -> FastAPI:
    line, roster = Line(most_waiting), Roster(served, project, warn)
    tuning = Tuning(project, roster)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        tuning.cancel()

    app = FastAPIOffline(
        title="countlens",
        summary="Count crowds, or the things that a phrase describes, in pictures.",
        version=version("countlens"),
        docs_url=DOCS,
        redoc_url=None,
        lifespan=lifespan,
    )
    app.add_middleware(Guard, access=access, most_megabytes=most_megabytes)
    app.add_exception_handler(CountlensError, _refuse)
    app.add_exception_handler(RequestValidationError, _refuse_fields)
    app.include_router(api.routes(served, line, with_token=access.token is not None))
    app.include_router(page_api.routes(project, roster, tuning, line))
    app.mount("/static", StaticFiles(directory=_STATIC))

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_STATIC / "index.html")

    return app


async def _refuse(request: Request, error: Exception) -> JSONResponse:
    status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 422)
    return JSONResponse({"detail": str(error).encode(errors="replace").decode()}, status)


async def _refuse_fields(request: Request, error: Exception) -> JSONResponse:
    assert isinstance(error, RequestValidationError)
    causes = (f"{'.'.join(map(str, p['loc'][1:]))}: {p['msg']}" for p in error.errors()[:3])
    return await _refuse(request, UsageError("; ".join(causes)))


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise UsageError(
            f"cannot listen on {host}, port {port} ({one_line(error)}); try another --port"
        ) from None


def run(app: FastAPI, listener: socket.socket) -> None:
    # Windows' registry may call scripts plain text, which browsers refuse to run.
    mimetypes.add_type("text/javascript", ".js")
    # Without it a small answer waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    config = uvicorn.Config(app, log_level="warning", ws="none", server_header=False)
    uvicorn.Server(config).run([listener])
