"""Tiles, placed points, metrics and ranges."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from countlens import metrics, ranges, tiling
from countlens.placement import place_points
from countlens.protocols import protocol_settings

SIDES = st.integers(1, 90)


@given(SIDES, SIDES, st.integers(5, 60), st.integers(0, 20))
def test_tiles_own_each_pixel_once(width, height, side, margin):
    owners = np.zeros((height, width))
    for seen, (left, top, right, bottom) in tiling.tiles((width, height), side, margin):
        owners[top:bottom, left:right] += 1
        assert seen.left == max(0, left - margin) and seen.bottom == min(height, bottom + margin)
        assert max(right - left, bottom - top) <= side
    assert (owners == 1).all()


@pytest.mark.parametrize(
    ("protocol", "method", "size", "multiple", "expected"),
    [
        ("rec8k", "w2net", (640, 480), 1, (1067, 800)),
        ("rec8k", "w2net", (2000, 500), 1, (1333, 333)),
        ("carpk", "w2net", (1280, 720), 1, (1280, 720)),
        ("iiao", "iiao", (1000, 3), 16, (992, 16)),
        ("iiao", "iiao", (6000, 4000), 16, (4800, 3200)),
    ],
)
def test_the_papers_working_sizes(protocol, method, size, multiple, expected):
    scale = tiling.working_scale(size, protocol_settings(protocol, method))
    assert tiling.working_size(size, scale, multiple) == expected


@given(SIDES, SIDES, st.integers(0, 300), st.integers(0, 99))
def test_as_many_points_as_asked_lie_in_the_picture(width, height, number, seed):
    density = np.random.default_rng(seed).random((height, width)) ** 8
    points = place_points(density, number, (640, 480))
    assert points.shape == (number, 2)
    assert ((points >= 0) & (points <= (640, 480))).all()


def test_points_follow_the_mass():
    density = np.zeros((10, 20))
    density[2, 3], density[7, 15], density[7, 16] = 3, 0.5, 0.5
    points = place_points(density, 4, (200, 100))
    assert (np.linalg.norm(points - (35, 25), axis=1) < 6).sum() == 3
    assert (np.linalg.norm(points - (160, 75), axis=1) < 1).sum() == 1


def test_count_errors_by_hand():
    assert metrics.count_errors([1, 10], [4, 9]) == pytest.approx(
        {"mae": 2, "rmse": 5**0.5, "bias": -1}
    )


def test_points_match_boxes_one_to_one_and_as_many_as_can():
    labels, boxes = np.array([[10.0, 10], [18, 10]]), np.array([[20.0, 4], [6, 4]])
    # The first point lies in both boxes, the second only in the wide one, the third in none.
    points = np.array([[16.0, 10], [2, 10], [10, 13]])
    found = metrics.match_points(points, labels, boxes, (100, 100))
    assert (found.precision, found.recall, found.f1) == pytest.approx((2 / 3, 1, 0.8))


@pytest.mark.parametrize(("spacing", "reach"), [(100, 10), (8, 4)])
def test_without_boxes_the_radius_is_the_smaller_of_two(spacing, reach):
    labels, unknown = np.array([[0.0, 0], [spacing, 0]]), np.full((2, 2), np.nan)
    for distance, hits in ((reach - 0.1, 1), (reach + 0.1, 0)):
        assert (
            metrics.match_points(np.array([[0, distance]]), labels, unknown, (400, 300)).hits
            == hits
        )


def test_the_papers_radius_comes_from_the_median_predicted_box():
    labels = np.array([[0.0, 0], [100, 0], [200, 0]])
    sizes = np.array([[90.0, 90], [1, 1], [6, 8]])  # half the middle one's diagonal is 5
    points = labels + np.array([[0, 4.9], [0, 5.1], [0, 0]])
    assert metrics.match_as_paper(points, sizes, labels, (300, 300)).hits == 2


def test_the_range_covers_nine_in_ten_new_counts():
    random = np.random.default_rng(0)
    predicted = random.uniform(20, 2000, 3000)
    true = np.round(predicted + random.normal(0, 0.3 * predicted**0.8))
    calibration = ranges.calibrate(predicted[:1000], true[:1000], 0.8)
    low, high = np.transpose([ranges.count_range(count, calibration) for count in predicted[1000:]])
    assert 0.87 < np.mean((low <= true[1000:]) & (true[1000:] <= high)) < 0.93
    assert ranges.count_range(9000, calibration) == (None, None)
    assert ranges.calibrate(predicted[:8], true[:8], 0.8) is None


def test_in_a_grid_a_miss_does_not_cancel_a_false_find():
    predicted, true = np.array([[10.0, 10], [90, 10]]), np.array([[12.0, 9], [100, 50]])
    assert metrics.grid_error(predicted, true, (100, 50), 1) == 0
    assert metrics.grid_error(predicted, true, (100, 50), 2) == 2
    assert metrics.grid_error(np.zeros((0, 2)), true, (100, 50), 2) == 2


def test_an_easy_set_does_not_narrow_a_hard_ones_range():
    easy, hard = ([99.0] * 200, [100] * 200), ([9.0] * 19, [13] * 19)
    pooled = ranges.calibrate(easy[0] + hard[0], easy[1] + hard[1], 1)
    assert ranges.count_range(9, pooled) == (9, 9)
    fits = [pooled, ranges.calibrate(*hard, 1), None]
    assert ranges.count_range(9, ranges.widest(fits)) == (5, 13)
    assert ranges.widest(fits).largest_count == 99 and ranges.widest([None]) is None


def test_many_empty_pictures_do_not_make_a_count_certain():
    calibration = ranges.calibrate([0] * 40 + [3], [0] * 40 + [5], 0.5)
    assert ranges.count_range(3, calibration) == (1, 5)
