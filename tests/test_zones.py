import csv
import io
import json
from itertools import product

import numpy as np
import pytest
import shapely
from footage import box, collection, zone
from PIL import Image

import countlens
from countlens import PictureError, UsageError
from countlens.pictures import Photo
from countlens.zone_file import read_zones
from countlens.zones import lay_out, sums_inside

SQUARE = box(0, 0, 50, 50)


def layout(*features, size=(100, 80)):
    return lay_out(read_zones(collection(*features)), Photo(Image.new("RGB", size)))


@pytest.mark.parametrize("seed", range(8))
def test_a_density_is_summed_by_the_area_that_each_cell_has_inside(seed):
    random = np.random.default_rng(seed)
    density = random.random((6, 7))
    outer, hole = (shapely.MultiPoint(random.random((n, 2)) * (91, 60)).convex_hull for n in (9, 3))
    shape = outer.difference(hole)
    expected = sum(
        density[y, x]
        * shapely.box(13 * x, 10 * y, 13 * x + 13, 10 * y + 10).intersection(shape).area
        for y, x in product(range(6), range(7))
    )
    assert sums_inside(density, [shape, shape.reverse()], (91, 60)) == pytest.approx(
        [expected / 130] * 2
    )


@pytest.mark.parametrize("seed", range(4))
def test_zones_that_split_a_picture_add_up_even_with_points_on_their_edges(seed):
    random = np.random.default_rng(seed)
    corners = [*box(0, 0, 100, 80), *random.integers(1, 8, (6, 2)) * 10]
    triangles = shapely.delaunay_triangles(shapely.MultiPoint(corners)).geoms
    split = layout(*(zone(n, t.exterior.coords[:3]) for n, t in enumerate(triangles)))
    points = np.array(list(product(range(0, 101, 5), range(0, 81, 5))), np.float32)
    assert sum(split.measure(points, None)["zones"].values()) == len(points)
    density = random.random((9, 11))
    assert sum(split.measure(points, density)["zones"].values()) == pytest.approx(
        density.sum(), abs=0.05
    )


def test_overlapping_zones_both_count_and_an_area_gives_a_density():
    zones = layout(zone("all", box(-9, -9, 200, 200)), zone("corner", SQUARE, area_m2=8))
    found = zones.measure(np.array([(10.0, 10), (20, 40), (70, 70)]), None)
    assert (found["zones"], found["per_m2"]) == ({"all": 3, "corner": 2}, {"corner": 0.25})
    assert not found["warnings"]
    assert layout(zone("half", box(50, 0, 150, 80), area_m2=8)).warnings == (
        "the picture shows 50% of zone 'half'",
    )


@pytest.mark.parametrize(
    ("ring", "cause"), [(box(100, 0, 150, 80), "outside"), (box(0, 0, 0.5, 1), "than a pixel")]
)
def test_a_zone_that_the_picture_does_not_show_is_an_error(ring, cause):
    with pytest.raises(PictureError, match=f"zone 'gate' .*{cause}"):
        layout(zone("gate", ring))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("name,x,y", "not JSON"),
        ("[" * 100_000, "nested too deeply"),
        (collection(), "no zones"),
        (collection(zone(None, SQUARE)), "feature 1 has no 'name'"),
        (collection(zone("a", SQUARE), zone("a", SQUARE)), "two zones are called 'a'"),
        (zone("a", [(0, 0), (9, 9), (9, 0), (0, 9)]), "Self-intersection"),
        (zone("a", [(0, 0), (9, 9), (9, float("nan"))]), "coordinates"),
        (zone("a", SQUARE, area_m2="1,5"), "area_m2"),
        (zone("a", [(n, n * n) for n in range(200_001)]), "200,000 vertices"),
        (zone("a", SQUARE) | {"geometry": {"type": "Point", "coordinates": [1, 2]}}, "Polygon"),
        (collection(zone("a", SQUARE), crs={"properties": {"name": "my.prj"}}), "EPSG"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_zones_file_is_named_with_its_fault(tmp_path, content, cause):
    path = tmp_path / "zones.geojson"
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(UsageError, match=rf"zones\.geojson: .*{cause}"):
        read_zones(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_zones_as_other_programs_save_them(tmp_path, encoding):
    clean = collection(zone("Süd", SQUARE, area_m2=4))
    text = json.dumps(
        collection(zone("Süd", [(*p, 0) for p in SQUARE], area_m2=4)), ensure_ascii=False
    )
    (tmp_path / "z").write_text(text.replace("name", "Name").replace("area_m", "AREA_M"), encoding)
    assert read_zones(tmp_path / "z") == read_zones(clean)


def test_the_command_line_and_python_agree_with_the_density_map(run, photo, tmp_path):
    halves = collection(
        zone("=left", box(0, 0, 256, 384), area_m2=10), zone("right", box(256, 0, 512, 384))
    )
    (path := tmp_path / "zones.json").write_text(json.dumps(halves))
    result = countlens.count(photo, zones=halves)
    left, right = (half.sum() for half in np.hsplit(result.density, 2))
    assert result.zones == pytest.approx({"=left": left, "right": right}, abs=0.01)
    assert result.per_m2 == pytest.approx({"=left": left / 10}, rel=1e-3)
    (row,) = csv.DictReader(io.StringIO(run("count", photo, "--zones", path, "--format", "csv")[1]))
    assert float(row["zone:=left"]) == result.zones["=left"]
    Image.new("RGB", (64, 64)).save(small := tmp_path / "small.png")
    status, out, err = run("count", small, photo, "--zones", path)
    assert status == 1 and "small.png: zone 'right' lies outside" in err
    assert "/m²" in out and "small.png" not in out
