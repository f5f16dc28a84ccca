"""A mosaic in UTM with 5 cm pixels, red dots all over, and labels on some of them."""

import json

import numpy as np
import pytest
from label_files import lay_out, points_of
from PIL import Image
from scipy.ndimage import label as find_blobs

import countlens
from countlens.data import read_dataset
from countlens.data.splits import with_validation
from countlens.media import load_picture
from countlens.training import defaults
from countlens.training.sources import read_parts

rasterio = pytest.importorskip("rasterio")

DOTS = [(x + 0.5, y + 0.5) for x in range(50, 1800, 100) for y in range(50, 600, 100)]
PLOTS = [
    [(0, 0), (1000, 0), (1000, 200), (0, 200)],  # 20 dots, on two tiles
    [(0, 300), (330, 300), (0, 630)],  # 6 dots, and it sticks out
    [(1200, 0), (1400, 0), (1400, 600), (1200, 600)],  # 12 dots
    [(1300, 0), (1500, 0), (1500, 100), (1300, 100)],  # 2 dots, one of them in the last plot too
]
UTM = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32633"}}


def save_mosaic(path, metres=0.05, east=500_000):
    pixels = np.random.default_rng(0).integers(0, 90, (3, 600, 1800), np.uint8)
    for x, y in np.array(DOTS, int):
        pixels[:, y - 4 : y + 5, x - 4 : x + 5] = [[[250]], [[0]], [[0]]]
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(metres, 0, east, 0, -metres, 5e6)}
    with rasterio.open(path, "w", width=1800, height=600, count=3, dtype="uint8", **place) as file:
        file.write(pixels)


def on_map(pixels, degrees=False):
    east, north = (np.array(pixels) * (0.05, -0.05) + (500_000, 5e6)).T
    if degrees:
        from rasterio.warp import transform

        east, north = transform("EPSG:32633", "EPSG:4326", east, north)
    return np.transpose([east, north]).tolist()


def layer(kind, geometries, crs=None, **properties):
    features = [
        {"type": "Feature", "properties": properties, "geometry": {"type": kind, "coordinates": g}}
        for g in geometries
    ]
    return {"type": "FeatureCollection", "features": features} | ({"crs": crs} if crs else {})


@pytest.fixture
def survey(tmp_path):
    save_mosaic(tmp_path / "island.tif")
    return lay_out(
        tmp_path,
        {
            "birds.geojson": layer("Point", on_map(DOTS, degrees=True), Species="tern"),
            "plots.geojson": layer("Polygon", [[on_map([*p, p[0]])] for p in PLOTS], UTM),
        },
    )


def red(picture):
    pixels = np.asarray(load_picture(picture))
    return (pixels[..., 0] > 200) & (pixels[..., 1] < 50)


@pytest.mark.parametrize("name", ["", "birds.geojson"])
def test_tiles_show_the_objects_inside_plots_and_no_others(survey, name):
    dataset = read_dataset(survey / name)
    assert sum(len(sample.objects["tern"]) for sample in dataset.samples) == 39
    assert dataset.metres_per_pixel == pytest.approx(0.05, rel=1e-3)
    assert [problem.partition(": ")[2] for problem in dataset.problems] == [
        "69 points lie in no plot, and are left out"
    ]
    for sample in dataset.samples:
        seen, (x, y) = red(sample.image), sample.all_objects.points_xy.astype(int).T
        assert (
            find_blobs(seen)[1] == len(x) and seen[y - 4, x - 4].all() and seen[y + 4, x + 4].all()
        )


def test_validation_uses_whole_separate_plots(survey):
    samples = with_validation(read_dataset(survey), fine_tuning=True).samples
    training, validation = ({s.plot for s in samples if s.split == n} for n in ("train", "val"))
    assert training and validation and len(training) + len(validation) == 4 < len(samples)


def test_a_mosaic_without_plots_must_be_declared_complete(survey, run):
    (survey / "plots.geojson").unlink()
    for command in (("check",), ("evaluate",), ("train", "--out", survey / "model")):
        status, _, message = run(*command, survey)
        assert status == 1 and "--complete" in message
    status, out, _ = run("check", survey, "--complete", "--format", "json")
    assert (status, json.loads(out)["labels"]["tern"]["points"]) == (0, len(DOTS))


def test_pixel_labels_on_a_mosaic_keep_to_its_plots_too(survey):
    (survey / "birds.geojson").unlink()
    table = "image,x,y\n" + "".join(f"island.tif,{x},{y}\n" for x, y in DOTS)
    dataset = read_dataset(lay_out(survey, {"points.csv": table}))
    assert sum(len(sample.all_objects) for sample in dataset.samples) == 39


def test_mosaics_are_brought_to_one_size_of_pixel_and_a_plot_may_be_empty(survey):
    for name, metres, east in (("coarse", 0.1, 501_000), ("fine", 0.05, 502_000)):
        save_mosaic(survey / f"{name}.tif", metres, east)
        ring = [[east + x, 5e6 - y] for x, y in ((0, 0), (10, 0), (10, 10), (0, 10), (0, 0))]
        lay_out(survey, {f"{name}-plots.geojson": layer("Polygon", [[ring]], UTM, split="test")})
    added = [sample for sample in read_dataset(survey).samples if sample.split == "test"]
    assert [(load_picture(s.image).size, len(s.all_objects)) for s in added] == [
        ((200, 200), 0)
    ] * 2


@pytest.mark.parametrize("start", ["crowd", "compact"])
def test_a_model_stores_the_scale_on_the_ground(survey, start):
    parts = read_parts(survey, (), fine_tuning=True)
    settings = defaults.fitted(defaults.default_recipe(start, True), parts, False, print).settings
    assert (settings["scale"], settings["metres_per_pixel"]) == (1, pytest.approx(0.05, rel=1e-3))


def test_a_model_counts_other_mosaics_at_its_own_scale_on_the_ground(crowd, tmp_path):
    save_mosaic(tmp_path / "fine.tif", metres=0.0125)
    settings = countlens.Settings(scale=1, metres_per_pixel=0.05)
    assert crowd.count(tmp_path / "fine.tif", settings=settings).scale == 0.25
    assert crowd.count(tmp_path / "fine.tif", settings=settings, scale=0.1).scale == 0.1


def test_nothing_is_counted_outside_a_plot(survey, crowd):
    triangle = read_dataset(survey).samples[2]
    density = crowd.count(triangle.image, settings=countlens.Settings()).density
    assert density[:8, :8].all() and not density[-8:, -8:].any()


def test_on_a_plain_photo_qgis_counts_y_downwards_from_zero(tmp_path):
    Image.new("RGB", (200, 100)).save(tmp_path / "a.jpg")
    lay_out(tmp_path, {"dots.geojson": layer("MultiPoint", [[[50, -20], [150, -80]]], UTM)})
    assert points_of(read_dataset(tmp_path)) == {("a.jpg", ""): [[50, 20], [150, 80]]}
    lay_out(tmp_path, {"dots.geojson": layer("Point", on_map(DOTS))})
    with pytest.raises(countlens.DataError, match="most points lie outside"):
        read_dataset(tmp_path)
