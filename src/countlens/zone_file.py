"""Reading zones: GeoJSON polygons with a `name` property."""

import io
import json
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.errors import ShapelyError

from countlens.errors import UsageError, one_line

MOST_ZONES = 10_000
MOST_VERTICES = 200_000
_MOST_BYTES = 50_000_000


@dataclass(frozen=True)
class Zone:
    name: str
    shape: shapely.Geometry
    area_m2: float | None = None


@dataclass(frozen=True)
class Zones:
    zones: tuple[Zone, ...]
    epsg: int | None = None  # the coordinate system that the file names

    def described(self) -> list[object]:
        return [self.epsg, *((zone.name, zone.shape.wkb_hex, zone.area_m2) for zone in self.zones)]


def read_zones(source: str | os.PathLike[str] | bytes | Mapping[str, Any] | Zones) -> Zones:
    """From a GeoJSON file, or from its content as bytes or a dictionary."""
    if isinstance(source, Zones):
        return source
    try:
        if isinstance(source, Mapping):
            return _zones(source)
        with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise ValueError(f"larger than {_MOST_BYTES // 10**6} MB; simplify the polygons")
        return _zones(json.loads(content, object_pairs_hook=_without_repeats))
    except (json.JSONDecodeError, UnicodeError) as error:
        cause = f"not JSON in UTF-8 ({one_line(error)}); save the zones as GeoJSON"
    except RecursionError:
        cause = "nested too deeply to be GeoJSON"
    except (OSError, ValueError, TypeError) as error:
        cause = one_line(error)
    raise UsageError(f"{source if isinstance(source, str | os.PathLike) else 'zones'}: {cause}")


def _zones(content: object) -> Zones:
    features = [content] if _member(content, "geometry") else _member(content, "features")
    if not features or not isinstance(features, list):
        raise ValueError("holds no zones; give a GeoJSON FeatureCollection of named polygons")
    if len(features) > MOST_ZONES:
        raise ValueError(f"more than {MOST_ZONES:,} zones; split the file")
    zones: dict[str, Zone] = {}
    vertices = 0
    for number, feature in enumerate(features, 1):
        properties = _member(feature, "properties")
        name = _member(properties, "name")
        if type(name) not in (str, int, float) or not (name := str(name).strip()):
            raise ValueError(f"feature {number} has no 'name' property; name each polygon")
        if name in zones:
            raise ValueError(f"two zones are called '{name}'; rename one, or make a MultiPolygon")
        try:
            shape = _shape(_member(feature, "geometry"))
            vertices += shapely.get_num_coordinates(shape)
            if vertices > MOST_VERTICES:
                raise ValueError(f"more than {MOST_VERTICES:,} vertices in all; simplify them")
            if not shape.is_valid:
                raise ValueError(f"not a valid polygon ({shapely.is_valid_reason(shape)})")
            zones[name] = Zone(name, shape, _area(_member(properties, "area_m2")))
        except ValueError as error:
            raise ValueError(f"zone '{name[:60]}': {error}") from None
    return Zones(tuple(zones.values()), named_epsg(_member(content, "crs")))


def _shape(geometry: object) -> shapely.Geometry:
    kind, parts = str(_member(geometry, "type")).strip().lower(), _member(geometry, "coordinates")
    if kind not in ("polygon", "multipolygon"):
        raise ValueError("its geometry must be a Polygon or a MultiPolygon")
    try:
        polygons = []
        for rings in [parts] if kind == "polygon" else parts:
            shell, *holes = (np.array(ring, np.float64)[:, :2] for ring in rings)
            if not all(len(ring) >= 3 and (abs(ring) < 1e15).all() for ring in (shell, *holes)):
                raise ValueError
            polygons.append(shapely.Polygon(shell, holes))
        return polygons[0] if len(polygons) <= 1 else shapely.MultiPolygon(polygons)
    except ValueError, TypeError, IndexError, OverflowError, ShapelyError:
        raise ValueError(
            "its coordinates must be rings of three or more points: [[[x, y], [x, y], ...]]"
        ) from None


def _area(value: Any) -> float | None:
    if value is None or value == "":
        return None
    if type(value) not in (int, float) or not 0 < value < math.inf:
        raise ValueError(f"area_m2 must be a number above 0, without quotes, not {value!r:.40}")
    return value


def named_epsg(crs: object) -> int | None:
    """Only a code is taken from the name: GDAL would follow a path or an address in it."""
    if crs is None:
        return None
    name = str(_member(_member(crs, "properties"), "name")).strip().upper()
    if name.endswith("CRS84"):
        return 4326
    if code := re.search(r"EPSG[:/](?:[\d.]*[:/])?(\d{1,6})$", name):
        return int(code[1])
    raise ValueError("its 'crs' names no EPSG code; save it in EPSG:4326, or remove that member")


def _member(parent: object, key: str) -> Any:
    """In any letter case: zones made from KML or a shapefile have a "Name" or a "NAME"."""
    if not isinstance(parent, Mapping):
        return None
    others = (value for name, value in parent.items() if str(name).strip().lower() == key)
    return parent[key] if key in parent else next(others, None)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members and members[key] != value:
            raise ValueError(f"'{key[:60]}' is given twice in one object; remove one")
        members[key] = value
    return members
