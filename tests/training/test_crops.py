"""W2-Net's training on batches of crops, and on several sets."""

import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import countlens
from countlens.data import Objects
from countlens.scenes import draw_crowd
from countlens.training.augment import augment
from countlens.training.point_task import Group
from countlens.training.recipe import Augmentation, Source
from countlens.training.sources import Order, read_parts
from countlens.training.start import build_task
from countlens.training.views import cropped


def task_of(recipe, data, **points):
    recipe = recipe.replace(points=recipe.points.replace(**points))
    torch.manual_seed(0)
    order = Order(read_parts(data, recipe.data), 4, 0)
    return build_task(recipe, order, torch.device("cpu"), False)


@pytest.fixture
def two_sets(dots, tmp_path):
    for name in ("red", "blue"):
        shutil.copytree(dots / "named", tmp_path / name)
    return tmp_path, (
        Source(path="red", labels={"red dot": "red dot"}, photos="squares", varied=True),
        Source(path="blue", labels={"blue dot": "blue dot"}, lacks=("red",)),
    )


def test_a_box_is_cut_at_the_edge_and_dropped_once_its_centre_is_outside():
    boxes = Objects.from_boxes([[12, 30, 8, 4], [9, 30, 8, 4], [30, 30, np.nan, np.nan]])
    kept = cropped(boxes, np.array([10, 20, 50, 60]))
    np.testing.assert_array_equal(kept.points_xy, [[3, 10], [20, 10]])
    np.testing.assert_array_equal(kept.sizes_wh, [[6, 4], [np.nan, np.nan]])


def test_targets_lie_on_their_objects_in_any_crop(dots, tiny_point_recipe):
    changes = {"crops": (70, 140), "zoom": (0.6, 1.8), "flip": True, "stretch": 0.15}
    task = task_of(tiny_point_recipe, dots / "named", **changes)
    checked = []

    @given(st.integers(0, 10**4))
    def check(step):
        (group,) = task.batch(step)
        pixels = group.pixels.numpy()
        assert pixels.shape[1:3] == ((70, 70), (140, 70), (70, 140), (140, 140))[step % 4]
        for owner, caption, (points, *_) in zip(*group[1:], strict=True):
            x, y = (points * pixels.shape[2:0:-1]).astype(int).T
            checked.extend(pixels[owner, y, x, 0 if caption.attribute == "red" else 2] > 200)

    check()
    assert len(checked) > 100 and all(checked)


def test_a_batch_gives_the_gradient_of_its_crops_one_by_one(dots, tiny_point_recipe):
    recipe = tiny_point_recipe.replace(settings={**tiny_point_recipe.settings, "queries": 30})
    gradients = []
    for at_once in (1, 8):
        task = task_of(recipe, dots / "named", crops=(98,), captions_at_once=at_once)
        batch = task.batch(0)
        if at_once == 1:  # the same pixels, through the path for single pictures
            task = task_of(recipe, dots / "named", captions_at_once=1)
            pixels, *rows = batch[0]
            batch = [
                Group(pixels[owner, None], [0], [caption], [target])
                for owner, caption, target in zip(*rows, strict=True)
            ]
        for terms in task.losses(batch):
            sum(terms.values()).backward()
        gradients.append({name: p.grad for name, p in task.network.named_parameters()})
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_only_a_set_that_lacks_another_is_asked_for_its_phrases(two_sets, tiny_point_recipe):
    data, sources = two_sets
    task = task_of(tiny_point_recipe.replace(data=sources), data)
    views = [view for step in range(20) for view in task.batch(step)]
    asked = {tuple(caption.attribute for caption in view.captions) for view in views}
    assert asked == {("red",), ("blue",), ("blue", "red")}
    assert not any(len(points) for view in views for points, *_ in view.targets[1:])


def test_a_phrase_must_earn_its_place(two_sets, tiny_point_recipe):
    data, sources = two_sets
    recipe = tiny_point_recipe.replace(data=sources)
    known = countlens.train(data, data / "all", recipe=recipe).vocabulary
    described = [(phrase.text, phrase.photos, phrase.varied) for phrase in known]
    assert described == [("red dot", "squares", True), ("blue dot", None, False)]
    best = max(phrase.validation_f1 for phrase in known)
    strict = recipe.replace(points=recipe.points.replace(least_f1=max(best, 0.01)))
    kept = countlens.train(data, data / "best", recipe=strict).vocabulary
    assert kept == tuple(phrase for phrase in known if phrase.validation_f1 == best > 0) != known


def test_damage_changes_the_pixels_but_not_the_picture():
    pixels = np.array(draw_crowd(20, (160, 96)).picture)
    damaged = augment(pixels, Augmentation(damage=1), np.random.default_rng(0))
    assert 1 < np.abs(damaged.astype(int) - pixels).mean() < 12
