import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

import countlens
from countlens.export import density, export_model
from countlens.scenes import draw_crowd


@pytest.fixture(scope="module")
def exported(save_grounding_dino, tmp_path_factory):
    source = save_grounding_dino(encoder_layers=1, decoder_layers=2)
    out = tmp_path_factory.mktemp("exported")
    export_model(source, out)
    return source, out


@pytest.mark.parametrize("size", [(150, 203), (224, 448), (131, 129)])
def test_an_exported_open_model_answers_as_its_source_at_any_size(exported, size):
    pixels = np.random.default_rng(1).integers(0, 256, (*size, 3), dtype=np.uint8)
    prompts = ["cat", "a person riding a big red bicycle"]
    wanted, found = (
        countlens.load(folder).count_each(pixels, prompts, threshold=0.01, scale=1)
        for folder in exported
    )
    for theirs, ours in zip(wanted, found, strict=True):
        assert ours.count == theirs.count > 0
        np.testing.assert_allclose(ours.scores, theirs.scores, atol=1e-3)


def test_the_backbones_linear_layers_stay_products_that_int8_can_round(exported):
    graph = onnx.load(exported[1] / "image.onnx").graph
    assert [node.op_type for node in graph.node].count("Conv") == 1  # the patch embedding


def test_an_exported_model_counts_without_torch_and_can_be_copied(exported, photo, run, tmp_path):
    assert run("models", "fetch", exported[1], "--out", tmp_path / "copy")[0] == 0
    program = (
        "import sys; sys.modules.update(torch=None, transformers=None); import countlens; "
        "print(countlens.count(sys.argv[1], 'cat', model=sys.argv[2], scale=0.5).width)"
    )
    arguments = [sys.executable, "-c", program, photo, tmp_path / "copy"]
    assert subprocess.run(arguments, capture_output=True, text=True).stdout == "512\n"


@pytest.mark.skipif("COUNTLENS_SLIM_PYTHON" not in os.environ, reason=".ci/run makes that install")
def test_the_install_without_torch_counts_as_the_full_one(exported, photo, run, tmp_path):
    slim = [os.environ["COUNTLENS_SLIM_PYTHON"], "-I", "-m", "countlens"]
    by_phrase = ["--model", exported[1], "-p", "cat", "--scale", "0.2"]
    for number, options in enumerate([[], by_phrase]):
        arguments = ["count", photo, "--format", "json", *options]
        printed = subprocess.check_output([*slim, *arguments, "--out", tmp_path / str(number)])
        assert json.loads(printed) == json.loads(run(*arguments)[1])
    refused = subprocess.run([*slim, "export", "crowd", "--out", tmp_path], capture_output=True)
    assert refused.returncode == 2 and refused.stderr.startswith(b"error: this needs torch")


def test_an_exported_model_refuses_what_only_its_source_can_do(exported, noise, run, tmp_path):
    counter = countlens.load(exported[1])
    with pytest.raises(countlens.UsageError, match="number of queries is fixed"):
        counter.count(noise, "cat", settings=counter.info.settings.replace(queries=5))
    status, _, error = run("export", exported[1], "--out", tmp_path / "again")
    assert status == 2 and "use its source" in error


def test_crowd_in_int8_is_small_and_counts_a_drawn_scene(run, tmp_path):
    status, _, error = run("export", "crowd", "--int8", "--out", tmp_path)
    assert status == 0 and "of their mass" in error
    assert (tmp_path / "model.onnx").stat().st_size < 4e6  # 2.9 million weights
    count = countlens.load(tmp_path).count(draw_crowd(120, (640, 480), seed=9).picture).count
    assert count == pytest.approx(120, rel=0.15)


def test_crowd_in_float32_counts_as_torch_does(scene, tmp_path):
    export_model("crowd", tmp_path)
    on_onnx, on_torch = (countlens.load(tmp_path, d).count(scene.picture) for d in ("cpu", "cpu:0"))
    np.testing.assert_allclose(on_onnx.density, on_torch.density, atol=1e-4)


def test_a_graph_that_disagrees_is_not_written(monkeypatch, run, tmp_path):
    class Doubled(density._Maps):
        def forward(self, pixels):
            return tuple(2 * maps for maps in super().forward(pixels))

    monkeypatch.setattr(density, "_Maps", Doubled)
    status, _, error = run("export", "crowd", "--out", tmp_path / "out")
    assert status == 1 and "not written" in error
    assert not (tmp_path / "out").exists()
