import json
import shutil

import numpy as np
import own_matcher
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import countlens
from countlens.explanation import explain
from countlens.study import FOLDER as STUDIES
from countlens.study import read_study
from countlens.training import recipe as recipes
from countlens.training.feature_cache import FeatureCache, cache_folder
from countlens.training.recipe import Optimiser, read_recipe
from countlens.training.schedule import rate_factor
from countlens.training.sources import Order, read_parts
from countlens.training.start import build_task

CPU = torch.device("cpu")


def with_steps(recipe, steps, **changes):
    return recipe.replace(optimiser=recipe.optimiser.replace(steps=steps), **changes)


@pytest.fixture(scope="module")
def dot_model(dots, tiny_point_recipe, tmp_path_factory):
    out = tmp_path_factory.mktemp("dot-model")
    return out, countlens.train(dots / "named", out, recipe=with_steps(tiny_point_recipe, 250))


def test_w2net_learns_to_follow_the_phrase(dots, dot_model):
    out, info = dot_model
    figures = countlens.evaluate(dots / "named", out, split="val").figures
    assert figures["f1"] > 0.85
    assert (figures["mae"], figures["f1"]) == tuple(
        info.training["validation"][k] for k in ("mae", "f1")
    )
    pixels = np.asarray(Image.open(dots / "named/0.png"))
    for result, channel in zip(
        countlens.load(out).count_each(pixels, ["red dots", "blue dot"]), (0, 2), strict=True
    ):
        assert all(pixels[int(y), int(x), channel] == 250 for x, y in result.points)
    with pytest.raises(countlens.PromptError, match="it knows 'blue dot', 'red dot'"):
        countlens.count(pixels, "green dot", model=out)


def test_explain_traces_the_counted_objects(dots, dot_model, run, tmp_path):
    picture = dots / "named/1.png"
    found = explain(countlens.load(dot_model[0]), Image.open(picture), "red dot")
    assert found.count.count and found.w2s.path_xy.shape == (found.count.count, 2, 2)
    np.testing.assert_array_equal(found.w2s.path_xy[:, 0], found.w2c.path_xy[:, 0])
    np.testing.assert_allclose(found.w2c.path_xy[:, -1], found.count.points, atol=6)
    models = ("--model", dot_model[0], "--compare", dot_model[0])
    assert run("explain", picture, "-p", "red dot", *models, "--out", tmp_path / "a.png")[0] == 0
    assert Image.open(tmp_path / "a.png").size == (1800, 900)


def test_a_fetched_model_stands_alone_and_other_frozen_weights_are_refused(
    dots, dot_model, run, tmp_path
):
    out, picture = tmp_path / "fetched", dots / "named/1.png"
    assert run("models", "fetch", dot_model[0], "--out", out)[0] == 0
    fetched, original = (countlens.count(picture, "red dot", model=m) for m in (out, dot_model[0]))
    np.testing.assert_array_equal(fetched.scores, original.scores)
    shutil.copyfile(out / "frozen/text/model.safetensors", out / "frozen/vision/model.safetensors")
    with pytest.raises(countlens.ModelError, match="hash differs"):
        countlens.load(out)


def test_iiao_learns_and_its_onnx_file_gives_the_error_that_training_reported(
    dots, tiny_density_recipe, tmp_path
):
    reported = countlens.train(
        dots / "plain", tmp_path, recipe=with_steps(tiny_density_recipe, 150)
    ).training
    assert (tmp_path / "model.onnx").exists() and (tmp_path / "training/report.html").exists()
    assert countlens.evaluate(dots / "plain", tmp_path, split="val").figures[
        "mae"
    ] == pytest.approx(reported["validation"]["mae"], abs=0.02)
    figures = countlens.evaluate(dots / "plain", tmp_path).figures
    assert figures["mae"] < 0.6 * figures["mae_of_mean"]


@pytest.mark.parametrize("labels", ["plain", "named"])
def test_a_resumed_run_ends_as_an_unbroken_one(
    dots, tiny_density_recipe, tiny_point_recipe, tmp_path, labels
):
    recipe = with_steps(
        tiny_density_recipe if labels == "plain" else tiny_point_recipe, 4, validations=2
    )
    recipe = recipe.replace(points=recipe.points.replace(feature_dropout=0.2))

    def fail_midway(status):
        if status.step == 3:
            raise KeyboardInterrupt

    countlens.train(dots / labels, tmp_path / "whole", recipe=recipe)
    with pytest.raises(KeyboardInterrupt):
        countlens.train(dots / labels, tmp_path / "broken", recipe=recipe, on_status=fail_midway)
    with pytest.raises(countlens.UsageError, match="not empty"):
        countlens.train(dots / labels, tmp_path / "broken", recipe=recipe)
    with pytest.raises(countlens.UsageError, match="other data or settings"):
        countlens.train(
            dots / labels, tmp_path / "broken", recipe=recipe.replace(seed=1), resume=True
        )
    steps = []
    countlens.train(
        dots / labels, tmp_path / "broken", resume=True, on_status=lambda s: steps.append(s.step)
    )
    assert steps == [3, 4]
    whole, resumed = (
        torch.load(tmp_path / name / "training/state.ckpt")["state_dict"]
        for name in ("whole", "broken")
    )
    torch.testing.assert_close(resumed, whole)


def test_a_time_budget_ends_a_long_recipe_with_a_usable_model(dots, tiny_point_recipe, tmp_path):
    recipe = with_steps(tiny_point_recipe, 10**9)
    info = countlens.train(dots / "named", tmp_path, recipe=recipe, minutes=0.02)
    assert 1 <= info.training["steps"] < 10**4
    assert countlens.load(tmp_path).info == info


def test_a_loss_that_is_not_finite_stops_the_run(dots, tiny_density_recipe, tmp_path):
    with pytest.raises(countlens.TrainingError, match="not finite at step 1"):
        countlens.train(
            dots / "plain",
            tmp_path,
            recipe=tiny_density_recipe,
            loss=lambda output, targets: {"broken": output.density.sum() / 0},
        )


def test_the_example_trains_with_its_own_matcher_and_loss(
    dots, tiny_point_recipe, tmp_path, monkeypatch
):
    calls, matcher = [], own_matcher.nearest_matcher
    monkeypatch.setattr(own_matcher, "nearest_matcher", lambda *a: calls.append(1) or matcher(*a))
    own_matcher.main(dots / "named", tmp_path, recipe=tiny_point_recipe)
    assert (
        calls
        and json.loads((tmp_path / "training/history.json").read_text())[0]["terms"]["count"] > 0
    )


def test_captions_in_chunks_give_the_same_gradient(dots, grounding_dino):
    gradients = []
    for at_once in (1, 2):
        changes = {
            "start": str(grounding_dino),
            "settings": {"side": 128},
            "points": {"captions_at_once": at_once},
        }
        recipe = read_recipe("w2net-rec8k", changes)
        torch.manual_seed(0)
        task = build_task(recipe, Order(read_parts(dots / "named", ()), 2, 0), CPU, False)
        for terms in task.losses(task.batch(0)):
            (terms["classification"] + terms["location"]).backward()
        gradients.append(
            {n: p.grad for n, p in task.network.named_parameters() if p.grad is not None}
        )
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("name", ["w2net-rec8k", "w2net-fsc147", "fine-tune-open"])
def test_a_model_trained_from_grounding_dino_takes_any_phrase(
    dots, grounding_dino, tmp_path, noise, name
):
    changes = {
        "settings": {"side": 128},
        "optimiser": {"steps": 2},
        "points": {"sides": []},
        "precision": "32",
    }
    countlens.train(
        dots / "named", tmp_path, model=grounding_dino, recipe=read_recipe(name, changes)
    )
    assert "w2s_queries" in load_file(tmp_path / "model.safetensors")
    assert countlens.count(noise, "cat without a mask", model=tmp_path).class_name == "cat"


def test_the_cache_is_keyed_by_weights_and_pixels_and_keeps_its_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("COUNTLENS_CACHE", str(tmp_path))
    encoded = []

    def encode(pixels):
        encoded.append(int(pixels.max()))
        return [torch.full((1, 10, 5, 5), float(pixels.max()))]

    for weights in ("first", "second"):
        cache = FeatureCache(encode, weights, CPU, gigabytes=3e-6)  # room for two
        for value in (1, 2, 3, 1, 2, 3):
            assert cache.features(np.full((4, 4, 3), value, np.uint8))[0].mean() == value
        assert sum(file.stat().st_size for file in cache_folder().iterdir()) <= 3000
    assert encoded == [1, 2, 3, 3] * 2


def test_the_papers_rate_halves_every_hundred_epochs():
    optimiser = read_recipe("iiao-jhu").optimiser
    assert [rate_factor(optimiser, 0, epoch / 500, 500) for epoch in (0, 99, 100, 499)] == [
        1,
        1,
        0.5,
        1 / 16,
    ]
    assert rate_factor(Optimiser(warm_up_steps=9), 4, 0, 1) == 0.5


@pytest.mark.parametrize("name", recipes.built_in(STUDIES))
def test_the_arms_of_a_built_in_study_are_valid_and_differ(name):
    study = read_study(name)
    assert (
        len({study.recipe_of(arm, {}).model_dump_json() for arm in study.arms})
        == len(study.arms)
        > 1
    )


@pytest.mark.parametrize("name", recipes.built_in(recipes.FOLDER))
def test_built_in_recipes_are_valid(name):
    assert read_recipe(name).description


def test_a_study_runs_each_arm_and_seed_once(dots, grounding_dino, run, tmp_path):
    (tmp_path / "recipe.toml").write_text(
        'base = "w2net-rec8k"\nprecision = "32"\n[settings]\nside = 128\n'
    )
    arguments = (
        "study",
        "w2net-size",
        dots / "named",
        "--out",
        tmp_path / "runs",
        "--format",
        "json",
    )
    arguments += ("--recipe", tmp_path / "recipe.toml", "--model", grounding_dino, "--steps", 1)
    (_, first, progress), (_, again, no_progress) = run(*arguments), run(*arguments)
    plain, dual = json.loads(first).values()
    assert len(plain["val mae"]) == 2 and dual["gflops"] > plain["gflops"]
    assert json.loads(again)["W2-Net"]["val mae"] == dual["val mae"]
    assert (progress.count("validation MAE"), no_progress.count("validation MAE")) == (4, 0)
