"""The documented HTTP interface."""

import json
from typing import Annotated, Any

from fastapi import APIRouter, Depends, File, Form, Request, Response, UploadFile
from fastapi.security import HTTPBearer
from pydantic import BaseModel

from countlens.config import Tile
from countlens.errors import PictureError, UsageError
from countlens.job import Task
from countlens.server.guard import HEALTH
from countlens.server.line import Line
from countlens.server.models import Served, ServedJob
from countlens.server.uploads import as_file, upload_name

_REPEATABLE = ("prompt", "exclude")
_SINGLE = ("image", "model", "threshold", "tile", "scale", "protocol", "zones")


class Refusal(BaseModel):
    detail: str


_ANSWERS: dict[int | str, dict[str, Any]] = {
    200: {"description": "One record for each prompt, as `countlens count --format json` prints"},
    401: {"model": Refusal, "description": "The server has a token, and it was not sent"},
    413: {"model": Refusal, "description": "The request is too large"},
    422: {"model": Refusal, "description": "The picture, a prompt or an option cannot be used"},
    503: {"model": Refusal, "description": "Too many requests are waiting; see Retry-After"},
}


def as_json(content: object) -> Response:
    return Response(json.dumps(content), media_type="application/json")


def routes(served: Served, line: Line, with_token: bool) -> APIRouter:
    router = APIRouter()
    # The guard checks the token. This gives the OpenAPI page its button for it.
    token = [Depends(HTTPBearer(auto_error=False))] if with_token else []

    @router.get(HEALTH)
    async def health() -> dict[str, str]:
        """Answers once the models are loaded, however busy they are. It needs no token."""
        return {"status": "ok"}

    @router.get("/api/models", dependencies=token)
    async def models() -> list[dict[str, Any]]:
        """The models that this server has, and the phrases that each knows."""
        return [
            {
                "name": name,
                "method": counter.info.architecture.method,
                "phrases": [phrase.text for phrase in counter.info.vocabulary],
                "any_phrase": counter.info.any_phrase,
            }
            for name, counter in served.counters.items()
        ]

    @router.post("/api/count", dependencies=token, responses=_ANSWERS)
    async def count(
        request: Request,
        image: UploadFile,
        prompt: Annotated[list[str], Form(description="What to count; none means people")] = [],
        exclude: Annotated[list[str], Form(description="Drop what fits this better")] = [],
        model: Annotated[str | None, Form(description="One of /api/models")] = None,
        threshold: Annotated[float | None, Form(description="The score an object needs")] = None,
        tile: Annotated[Tile | None, Form()] = None,
        scale: Annotated[float | None, Form(description="Resize by this factor")] = None,
        protocol: Annotated[str | None, Form(description="A paper's fixed rules")] = None,
        zones: Annotated[bytes | None, File(description="GeoJSON, as a file or as text")] = None,
    ) -> Response:
        """Count people, or what the prompts describe, in one picture. Nothing is stored."""
        if request.query_params:
            raise UsageError("send prompts and options as form fields, not in the address")
        form = await request.form()
        for field in form:
            if field not in (*_REPEATABLE, *_SINGLE):
                raise UsageError(f"unknown field '{field[:80]}'; /docs lists the fields")
            if field in _SINGLE and len(form.getlist(field)) > 1:
                raise UsageError(f"'{field}' is given more than once; send one for each request")

        def answer() -> Response:
            job = ServedJob(
                served,
                prompt or [None],
                model,
                exclude,
                threshold=threshold,
                tile=tile,
                scale=scale,
                protocol=protocol,
                zones=zones,
            )
            for error in job.refused.values():
                raise error
            with as_file(image) as path:
                records = job.do(Task(upload_name(image), path)).records
                if "error" in records[0]:
                    raise PictureError(records[0]["error"])
            return as_json(records)

        return await line.do(answer)

    return router
