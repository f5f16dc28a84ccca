import json

import numpy as np
import pytest
import rasterio
from affine import Affine
from footage import UTM, box, collection, write_mosaic, zone
from PIL import Image
from rasterio.warp import transform

from countlens import PictureError, count_all, mosaic
from countlens.inputs import open_picture
from countlens.media import resized

LEFT_HALF = box(500_000, 5_000_000, 500_012.8, 4_999_980.8)


@pytest.fixture
def pixels(scene):
    return np.array(scene.picture).clip(1, 255)


@pytest.mark.parametrize(
    ("form", "options"),
    [
        (lambda pixels: pixels, {"tiled": True, "compress": "deflate", "bigtiff": "yes"}),
        (lambda pixels: pixels.astype(np.uint16) * 257, {"endianness": "big"}),
        (lambda pixels: np.rint(pixels / 255 * 4095).astype(np.uint16), {}),
        (lambda pixels: (pixels / 255).astype(np.float32), {"nodata": np.nan}),
        (lambda pixels: np.dstack([pixels, np.full_like(pixels[..., 0], 255)]), {}),
    ],
)
def test_windows_join_to_the_picture_whatever_its_depth(
    noise, tmp_path, monkeypatch, form, options
):
    monkeypatch.setattr(mosaic, "_READ_SIDE", 64)
    noise[:70, :70] //= 20  # a dark window must not be brightened
    picture = open_picture(write_mosaic(tmp_path / "m.TIF", form(noise), **options))
    np.testing.assert_array_equal(picture.view((203, 150)).pixels, noise)
    window = (10.5, 20, 190, 149.5)
    expected = resized(Image.fromarray(noise), (70, 50), window)
    np.testing.assert_allclose(picture.view((70, 50), window).pixels, expected.astype(int), atol=1)


def test_a_mosaic_counts_as_its_pixels_do_and_is_saved_on_the_map(crowd, pixels, tmp_path):
    (record,) = count_all(write_mosaic(tmp_path / "m.tif", pixels), out=tmp_path / "out")
    assert record == crowd.count(pixels).to_dict() | {"source": str(tmp_path / "m.tif")}
    saved = json.loads((tmp_path / "out/results.jsonl").read_text())
    with rasterio.open(tmp_path / "out" / saved["geotiff"]) as density:
        assert density.read().sum() == pytest.approx(record["count"], abs=0.01)
        assert density.bounds == pytest.approx((500_000, 4_999_980.8, 500_025.6, 5e6), abs=1e-6)
        assert density.crs.to_epsg() == 32633
    points = json.loads((tmp_path / "out" / saved["geojson"]).read_text())
    assert points["crs"]["properties"]["name"] == "urn:ogc:def:crs:EPSG::32633"
    np.testing.assert_allclose(
        [feature["geometry"]["coordinates"] for feature in points["features"]],
        np.multiply(record["points"], (0.05, -0.05)) + np.array([500_000, 5_000_000]),
        rtol=0,
        atol=0.003,
    )


def test_zones_in_the_maps_coordinates_or_in_degrees(crowd, pixels, tmp_path):
    path = write_mosaic(tmp_path / "m.tif", pixels)
    degrees = np.transpose(transform("EPSG:32633", "EPSG:4326", *np.transpose(LEFT_HALF))).tolist()
    named = {"type": "name", "properties": {"name": "urn:ogc:def:crs:OGC:1.3:CRS84"}}
    for zones in (
        zone("left", LEFT_HALF),
        zone("left", degrees),
        collection(zone("left", degrees), crs=named),
    ):
        result = crowd.count(path, zones=zones, scale=0.5)
        left = result.density[:, :16].sum()
        assert result.zones["left"] == pytest.approx(left, abs=0.01)
        assert result.per_m2["left"] == pytest.approx(left / (12.8 * 19.2), rel=2e-3)
    with pytest.raises(PictureError, match=r"outside the picture; give the map's coordinates"):
        crowd.count(path, zones=zone("pixels", box(0, 0, 256, 384)))


def test_areas_are_those_on_the_ground(noise, tmp_path):
    sixty_north = Affine(1, 0, 0, 0, -1, 8_399_738)  # where Web Mercator doubles every length
    picture = open_picture(write_mosaic(tmp_path / "m.tif", noise, "EPSG:3857", sixty_north))
    assert picture.georeference.pixel_area_m2(0, 0) == pytest.approx(0.25, rel=0.01)


def test_no_data_is_left_out_of_counts_and_areas(crowd, untuned, pixels, tmp_path):
    path = write_mosaic(tmp_path / "m.tif", pixels)
    with rasterio.open(path, "r+") as file:  # the people are still there, under the mask
        file.write_mask(np.broadcast_to(np.arange(512) < 256, (384, 512)))
    everything = zone("all", [UTM @ corner for corner in box(0, 0, 512, 384)])
    result = crowd.count(path, zones=everything, scale=1)
    assert result.count > 5 and not result.density[:, 32:].any()
    assert result.per_m2["all"] == pytest.approx(result.count / (12.8 * 19.2), rel=2e-3)
    assert result.warnings == ("the picture shows 50% of zone 'all'",)
    with pytest.raises(PictureError, match="no data"):
        crowd.count(path, zones=zone("a", [UTM @ corner for corner in box(300, 0, 400, 99)]))
    points = untuned.count(path, "cat", scale=0.25, threshold=0.01).points
    assert len(points) and points[:, 0].max() < 258


def test_no_other_file_is_read(noise, tmp_path):
    path = write_mosaic(tmp_path / "m.tif", noise)
    other = write_mosaic(tmp_path / "m.tif.ovr", np.zeros((75, 101, 3), np.uint8))
    with rasterio.open(path, "r+") as file:
        file.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=str(other))
    assert open_picture(path).view((20, 15)).pixels.mean() == pytest.approx(127, abs=3)
    (tmp_path / "v.tif").write_text(f'<VRTDataset rasterXSize="9" rasterYSize="9">{path}')
    with pytest.raises(PictureError, match="not a picture"):
        open_picture(tmp_path / "v.tif")


def test_damaged_and_oversized_mosaics_are_refused(crowd, noise, tmp_path):
    path = write_mosaic(tmp_path / "m.tif", noise, compress="deflate")
    path.write_bytes(path.read_bytes()[:40_000])
    with pytest.raises(PictureError, match=r"^[^(]*m\.tif: damaged or cut short"):
        crowd.count(path)
    huge = {"width": 60_000, "height": 60_000, "count": 1, "dtype": "uint8", "sparse_ok": True}
    rasterio.open(path := tmp_path / "huge.tif", "w", "GTiff", transform=UTM, **huge).close()
    with pytest.raises(PictureError, match="2,500 megapixels"):
        crowd.count(path)
