"""What the page asks of the server. It changes with the page, and is no public interface."""

from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Body, Query, Response, UploadFile
from pydantic import BaseModel, Field, StringConstraints

from countlens import phrases
from countlens.counter.base import MOST_PROMPTS
from countlens.files import csv_lines
from countlens.output import csv_columns, csv_row
from countlens.server.api import as_json
from countlens.server.labels import Dots
from countlens.server.line import Line
from countlens.server.project import Entry, Project, open_photo
from countlens.server.roster import Roster
from countlens.server.tuning import LEAST_PICTURES, Tuning
from countlens.server.uploads import as_file, upload_name
from countlens.server.workbench import Workbench, preview

_MOST_DOTS = 500_000
_SIDES = {"thumbnail": 192, "full": 6144}
_KEPT = {"Cache-Control": "private, max-age=86400"}  # a changed picture gets another id

Label = Annotated[str, StringConstraints(pattern=r"^\S(?:[^\x00-\x1f]*\S)?$", max_length=300)]
Coordinate = Annotated[float, Field(ge=-1e6, le=1e6)]
Dot = tuple[Coordinate, Coordinate] | tuple[Coordinate, Coordinate, Coordinate, Coordinate]
Asked = Annotated[list[Label], Query(max_length=MOST_PROMPTS)]


class CorrectedLayer(BaseModel):
    dots: list[Dot] = Field(max_length=_MOST_DOTS)
    checked: bool

    def stored(self) -> Dots:
        boxes = np.array([(*dot, np.nan, np.nan)[:4] for dot in self.dots], np.float64)
        return Dots(boxes.reshape(-1, 4).round(1), self.checked)


class Correction(BaseModel):
    revision: str
    layers: dict[Label, CorrectedLayer | None] = Field(max_length=MOST_PROMPTS)


def routes(project: Project, roster: Roster, tuning: Tuning, line: Line) -> APIRouter:
    """Slow work waits in the line. Saving never does."""
    router = APIRouter(prefix="/api/project", include_in_schema=False)
    workbench = Workbench(project, roster)

    def stored_labels() -> list[str]:
        return list(dict.fromkeys(n for layers in project.labels().values() for n in layers))

    @router.get("")
    def overview() -> Response:
        labels, chosen = project.labels(), project.choices().phrases

        def described(entry: Entry) -> dict[str, Any]:
            checked = {n: dots.checked for n, dots in labels.get(entry.name, {}).items()}
            return {"id": entry.id, "name": entry.name, "checked": checked}

        return as_json(
            {
                "folder": str(project.folder),
                "pictures": [described(entry) for entry in project.entries()],
                "phrases": (stored_labels() or roster.known()[:1]) if chosen is None else chosen,
                "known": list(dict.fromkeys([*roster.known(), *stored_labels()])),
            }
        )

    @router.put("/phrases")
    def set_phrases(texts: Annotated[list[Label], Body(max_length=MOST_PROMPTS)]) -> list[str]:
        stored = stored_labels()
        labels = [text if text in stored else roster.label(text, stored) for text in texts]
        project.choose(phrases=tuple(dict.fromkeys(labels)))
        return labels

    @router.post("/pictures")
    async def add_picture(image: UploadFile) -> dict[str, str]:
        def add() -> dict[str, str]:
            with as_file(image) as path:
                return {"id": project.add(path, upload_name(image)).id}

        return await line.do(add)

    @router.delete("/pictures/{picture}")
    def remove_picture(picture: str) -> None:
        project.remove(project.find(picture))

    @router.get("/pictures/{picture}/image")
    def image(picture: str, size: Literal["thumbnail", "full"]) -> Response:
        entry = project.find(picture)
        jpeg = preview(open_photo(entry.path, entry.name), _SIDES[size])
        return Response(jpeg, media_type="image/jpeg", headers=_KEPT)

    @router.get("/pictures/{picture}")
    async def view(picture: str, phrase: Asked = [], threshold: float | None = None) -> Response:
        return await line.do(
            lambda: as_json(workbench.view(project.find(picture), phrase, threshold))
        )

    @router.put("/pictures/{picture}/dots")
    def correct(picture: str, correction: Correction) -> Response:
        changes = {n: layer.stored() if layer else None for n, layer in correction.layers.items()}
        for label in changes:
            phrases.clean(label)  # refuses what training would
        return as_json(workbench.correct(project.find(picture), correction.revision, changes))

    @router.put("/pictures/{picture}/zones")
    def set_zones(picture: str, features: list[dict[str, Any]]) -> None:
        workbench.set_zones(project.find(picture), features)

    @router.get("/results")
    async def results(
        form: Literal["csv", "json"],
        picture: str | None = None,
        phrase: Asked = [],
        threshold: float | None = None,
    ) -> Response:
        def write() -> Response:
            entries = [project.find(picture)] if picture else project.entries()
            records = [r for entry in entries for r in workbench.records(entry, phrase, threshold)]
            if form == "json":
                return as_json(records)
            columns = csv_columns({name: None for r in records for name in r.get("zones", ())})
            table = csv_lines([columns, *(csv_row(r, columns) for r in records)], as_file=True)
            return Response(table.encode(errors="backslashreplace"), media_type="text/csv")

        return await line.do(write)

    @router.get("/pictures/{picture}/overlay")
    async def overlay(picture: str, phrase: Asked = [], threshold: float | None = None) -> Response:
        jpeg = await line.do(lambda: workbench.overlay(project.find(picture), phrase, threshold))
        return Response(jpeg, media_type="image/jpeg")

    @router.get("/tuning")
    def tuning_state() -> Response:
        subjects = [{"phrases": s.phrases, "pictures": len(s.labels)} for s in tuning.subjects()]
        state = {"run": tuning.run, "subjects": subjects, "least_pictures": LEAST_PICTURES}
        return as_json(state | {"models": tuning.models()})

    @router.post("/tuning")
    def fine_tune(
        phrase: Annotated[str, Body()], minutes: Annotated[float, Body(gt=0, le=1440)]
    ) -> None:
        tuning.start(phrase, minutes)

    @router.delete("/tuning")
    def cancel() -> None:
        tuning.cancel()

    @router.put("/models/{name}")
    def use_model(name: str, in_use: Annotated[bool, Body(embed=True)]) -> None:
        tuning.use(name, in_use)

    return router
