import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from label_files import lay_out
from PIL import Image, ImageDraw

import countlens
from countlens.backends import DensityMaps
from countlens.config import IIAOConfig, ModelInfo, Settings
from countlens.data import read_dataset
from countlens.media import load_picture, resized
from countlens.training import defaults
from countlens.training.crops import Cropper
from countlens.training.density_fitting import fit_floor, fit_gain
from countlens.training.recipe import DensityTraining
from countlens.training.sizing import object_size
from countlens.training.sources import read_parts


def discs(folder, size, diameter, number, labels=("",), pictures=3):
    """Bright discs on a mottled ground, labelled by their centres alone."""
    random, rows = np.random.default_rng(0), ["image,x,y,label"]
    for picture in range(pictures):
        image = Image.fromarray(random.integers(40, 110, (9, 9, 3), np.uint8)).resize(size)
        for index, (x, y) in enumerate(random.uniform(0, size, (number, 2))):
            ImageDraw.Draw(image).circle((x, y), diameter / 2, "white")
            rows.append(f"{picture}.jpg,{x:.1f},{y:.1f},{labels[index % len(labels)]}")
        image.save(folder / f"{picture}.jpg", quality=95)
    (folder / "points.csv").write_text("\n".join(rows))
    return folder


def plan(folder, model=None):
    parts, said = read_parts(folder, (), fine_tuning=True), []
    recipe = defaults.default_recipe(model, named=bool(parts[0].dataset.labels))
    return defaults.fitted(recipe, parts, model is None, said.append), " ".join(said)


@pytest.mark.parametrize("diameter", [10, 30, 90])
def test_the_size_of_objects_is_found_from_points_alone(tmp_path, diameter):
    samples = read_dataset(discs(tmp_path, (1200, 900), diameter, 8)).samples
    assert object_size(samples) == pytest.approx(diameter, rel=0.35)


def test_small_birds_in_large_photos_are_never_shrunk_and_large_objects_are(tmp_path):
    recipe, said = plan(discs(tmp_path, (3000, 2000), 10, 30))
    assert (recipe.start, recipe.settings["scale"], said) == ("crowd", 1, "")
    assert plan(discs(tmp_path, (1200, 900), 100, 8))[0].settings["scale"] < 0.45


@pytest.mark.parametrize(
    ("size", "diameter", "number", "labels", "model", "start", "words"),
    [
        ((640, 480), 40, 6, ("bird",), None, "compact", ""),
        ((2400, 1600), 10, 30, ("bird",), None, "crowd", "too small"),
        ((2400, 1600), 10, 30, ("bird",), "compact", "compact", "too small"),
        ((640, 480), 8, 1400, ("gull", "tern"), None, "compact", "too many"),
    ],
)
def test_training_says_when_the_method_does_not_suit_the_objects(
    tmp_path, size, diameter, number, labels, model, start, words
):
    recipe, said = plan(discs(tmp_path, size, diameter, number, labels), model)
    assert recipe.start == start and words in said and bool(said) == bool(words)


def test_crops_from_the_scratch_file_hold_their_objects_mass_and_pixels(tmp_path):
    sample = read_dataset(discs(tmp_path, (900, 700), 14, 1, pictures=1)).samples[0]
    cropper = Cropper(DensityTraining(crop=64, on_objects=1, quarter_turns=0.7), Settings())
    for seed in range(12):
        pixels, maps = cropper(sample, (0.7, 1.4), np.random.default_rng(seed))
        row, column = np.unravel_index(maps[0].argmax(), maps[0].shape)
        assert maps[0].sum() > 0.2
        assert pixels[8 * row : 8 * row + 8, 8 * column : 8 * column + 8].max() > 230
    box = np.array([100.3, 50.7, 420.3, 370.7])
    whole = resized(load_picture(sample.image), (64, 64), tuple(box))
    np.testing.assert_allclose(cropper._cut(sample.image, box, (64, 64)), whole, atol=1)


def test_validation_draws_on_every_fixed_camera_but_keeps_copies_together(tmp_path):
    random, rows = np.random.default_rng(0), ["image,x,y"]
    for camera in "abc":
        view = Image.fromarray(random.integers(0, 200, (8, 8, 3), np.uint8)).resize((96, 96))
        for number in range(14):
            frame = view.copy()
            ImageDraw.Draw(frame).circle((6 * number + 5, 48), 3, "white")
            for name in (f"{camera}{number}.png", f"{camera}{number} copy.png"):
                frame.save(tmp_path / name)
                rows.append(f"{name},{6 * number + 5},48")
    (tmp_path / "points.csv").write_text("\n".join(rows))
    names = [s.image.stem for s in read_parts(tmp_path, (), fine_tuning=True)[0].validation]
    assert len(names) == 10 == 2 * len({name.removesuffix(" copy") for name in names})
    assert len({name[0] for name in names}) > 1


def test_validation_holds_objects_however_many_pictures_are_empty(tmp_path):
    files = {f"{number}.png": (16, 16) for number in range(30)}
    for pair in range(0, 30, 6):
        dotted = [f"{pair}.png,5,5", f"{pair + 1}.png,5,5"]
        lay_out(tmp_path, files | {"points.csv": "\n".join(["image,x,y", *files, *dotted])})
        (part,) = read_parts(tmp_path, (), fine_tuning=True)
        assert sum(len(sample.all_objects) for sample in part.validation) == 1


@pytest.fixture
def quick_recipe(tmp_path, monkeypatch):
    # Exporting is slow, and has its own test.
    monkeypatch.setattr("countlens.training.run.export_density", lambda network, path: None)
    path = tmp_path / "quick.toml"
    path.write_text(
        'base = "fine-tune-crowd"\nprecision = "32"\nvalidations = 8\npatience = 2\n'
        "[optimiser]\nsteps = 8\nbatch = 2\n[density]\ncrop = 64\n"
    )
    return path


def test_the_printed_errors_are_those_that_evaluate_and_the_labels_give(
    dots, quick_recipe, run, tmp_path
):
    status, out, _ = run("train", dots / "plain", "--out", tmp_path / "m", "--recipe", quick_recipe)
    printed = dict(line.rsplit(maxsplit=1) for line in out.splitlines() if len(line.split()) > 1)
    again = countlens.evaluate(dots / "plain", tmp_path / "m", split="val")
    validated = {outcome.sample.image for outcome in again.outcomes}
    counts = {s.image: len(s.all_objects) for s in read_dataset(dots / "plain").samples}
    mean = np.mean([number for image, number in counts.items() if image not in validated])
    assert (status, len(validated)) == (0, 10)
    assert float(printed["this model"]) == pytest.approx(again.figures["mae"], abs=0.02)
    assert float(printed["guessing the mean"]) == pytest.approx(
        np.mean([abs(counts[image] - mean) for image in validated]), abs=0.01
    )
    start = countlens.evaluate(dots / "plain", "crowd", split="val", scale=1).figures["mae"]
    assert float(printed["crowd, before training"]) == pytest.approx(start, abs=0.05)


def scripted(monkeypatch, biases):
    """Validations that report these errors, on pictures of ten objects."""
    from countlens.training import density_task, task

    def validate(self, network):
        bias = next(reports)
        figures = {"mae": abs(bias), "bias": bias, "mean_true": 10}
        return task.Validation(abs(bias), figures, self._info)

    reports = iter(biases)
    monkeypatch.setattr(density_task.DensityTask, "validate", validate)


def test_a_run_resumes_from_its_very_start_and_stops_for_good_without_gains(
    dots, quick_recipe, tmp_path, monkeypatch
):
    scripted(monkeypatch, [5, 2, 3, 4])  # a fifth validation would fail

    def interrupt(status):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        countlens.train(dots / "plain", tmp_path / "m", recipe=quick_recipe, on_status=interrupt)
    for _ in range(2):
        info = countlens.train(dots / "plain", tmp_path / "m", resume=True)
        assert info.training["steps"] == 1


def test_a_collapse_stops_the_run_and_keeps_the_last_good_weights(
    dots, quick_recipe, tmp_path, monkeypatch
):
    scripted(monkeypatch, [-10, -2, -10])
    with pytest.raises(countlens.TrainingError, match=r"collapsed.*step 2"):
        countlens.train(dots / "plain", tmp_path / "m", recipe=quick_recipe)
    assert countlens.load(tmp_path / "m").info.training["validation"]["mae"] == 2


def test_two_processes_train_as_one_does(dots, tiny_point_recipe, tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        "import sys, countlens\nfrom countlens.training.recipe import Recipe\n"
        "countlens.train(*sys.argv[1:3], recipe=Recipe.model_validate_json(sys.argv[3]))\n"
    )
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    arguments = [dots / "named", tmp_path / "two", tiny_point_recipe.model_dump_json()]
    subprocess.run([*launch, "--local-addr=127.0.0.1", script, *arguments], check=True)
    countlens.train(dots / "named", tmp_path / "one", recipe=tiny_point_recipe)
    one, two = (torch.load(tmp_path / name / "training/state.ckpt") for name in ("one", "two"))
    # Adam's steps hide the size of a gradient, but its running mean shows it.
    for number, state in one["optimizer_states"][0]["state"].items():
        shared = two["optimizer_states"][0]["state"][number]["exp_avg"]
        torch.testing.assert_close(shared, state["exp_avg"], atol=2e-4, rtol=1e-2)
    histories = [(tmp_path / name / "training/history.json").read_text() for name in ("one", "two")]
    assert len({json.loads(text)[-1]["validation"]["mae"] for text in histories}) == 1


class Hazy:
    """Sees one object in the brightest cell, and a hundredth of one in every other."""

    def run(self, pixels):
        cells = pixels[4::8, 4::8, 0]
        return DensityMaps(np.where(cells == 255, 1, 0.01).astype("f4"), None)


def test_the_fitted_floor_removes_a_haze_and_keeps_the_objects(tmp_path):
    picture = Image.new("RGB", (160, 160))
    picture.paste("white", (24, 24, 32, 32))
    picture.save(tmp_path / "a.png")
    (tmp_path / "points.csv").write_text("image,x,y\na.png,28,28\n")
    info = ModelInfo(architecture=IIAOConfig(), settings=Settings(resize="native"))
    error, fitted, by_set = fit_floor(info, Hazy(), {"": read_dataset(tmp_path).samples})
    assert 0.01 < fitted.settings.density_floor < 1
    assert error == 0 and by_set[""][0].count.count == 1


def test_the_fitted_gain_takes_out_a_steady_undercount(tmp_path):
    Image.new("RGB", (320, 400)).save(tmp_path / "a.png")  # 2,000 cells, so a count of 20
    rows = "".join(f"a.png,{n},9\n" for n in range(21))
    (tmp_path / "points.csv").write_text(f"image,x,y\n{rows}")
    info = ModelInfo(architecture=IIAOConfig(), settings=Settings(resize="native"))
    _, fitted, by_set = fit_gain(info, Hazy(), {"": read_dataset(tmp_path).samples})
    assert fitted.settings.density_gain == 1.05 and by_set[""][0].count.count == 21
