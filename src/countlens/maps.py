"""A mosaic's count as files for a GIS: its points as GeoJSON, its density as a GeoTIFF."""

import json

from affine import Affine
from rasterio.io import MemoryFile

from countlens.georeference import Georeference
from countlens.result import Count


def points_geojson(counts: list[Count], place: Georeference) -> bytes:
    features = []
    for count in counts:
        scores = [None] * len(count.points) if count.scores is None else count.scores.tolist()
        features += [
            {
                "type": "Feature",
                "properties": {"prompt": count.prompt, "score": score and round(score, 4)},
                "geometry": {"type": "Point", "coordinates": point},
            }
            for point, score in zip(place.to_map(count.points).tolist(), scores, strict=True)
        ]
    collection: dict[str, object] = {"type": "FeatureCollection"}
    if place.crs:  # without this member, a reader takes the numbers for degrees
        code = place.crs.to_epsg(confidence_threshold=100)
        name = f"urn:ogc:def:crs:EPSG::{code}" if code else place.crs.to_wkt()
        collection["crs"] = {"type": "name", "properties": {"name": name}}
    return json.dumps(collection | {"features": features}).encode()


def density_geotiff(count: Count, place: Georeference) -> bytes:
    """Objects in each cell, so that the cells add up to the count."""
    assert count.density is not None
    rows, columns = count.density.shape
    transform = place.transform @ Affine.scale(count.width / columns, count.height / rows)
    layout = {"driver": "GTiff", "dtype": "float32", "compress": "deflate", "tiled": True}
    with MemoryFile() as memory:
        with memory.open(
            width=columns, height=rows, count=1, crs=place.crs, transform=transform, **layout
        ) as file:
            file.write(count.density, 1)
        return memory.read()
