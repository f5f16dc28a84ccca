import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

import countlens
from countlens.backends import DensityMaps
from countlens.backends.devices import has_fast_bfloat16, resolve_device
from countlens.checkpoint import BUNDLED
from countlens.config import Settings
from countlens.counter.density import DensityCounter
from countlens.scenes import draw_crowd


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(BUNDLED["crowd"], tmp_path / "model")


def test_a_drawn_crowd_is_counted_and_located(crowd, scene):
    result = crowd.count(scene.picture)
    assert result.count == pytest.approx(60, rel=0.15)
    assert result.low <= 60 <= result.high
    assert result.density.sum() == pytest.approx(result.count, abs=0.01)
    assert len(result.points) == round(result.count)
    distances = np.linalg.norm(result.points[:, None] - scene.points_xy, axis=2).min(1)
    assert np.median(distances) < 5
    assert result.plot().size == (512, 384)
    assert json.loads(json.dumps(result.to_dict()))["model"] == "crowd"


def test_a_real_crowd(shared):
    part = shared / "shanghaitech/part_B"
    figures = countlens.evaluate(part).figures
    assert figures["items"] == 3 and figures["mae"] < 0.15 * figures["mean_true"]


@pytest.mark.parametrize("colour", ["black", "white", "grey"])
@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (800, 600)])
def test_a_flat_picture_holds_nobody(crowd, colour, size):
    result = crowd.count(Image.new("RGB", size, colour))
    assert result.count < 0.05 and not len(result.points)


def test_an_enlarged_picture_gives_about_the_same_count(crowd, scene):
    enlarged = crowd.count(scene.picture.resize((4096, 3072)))
    assert enlarged.count == pytest.approx(60, rel=0.15)
    assert enlarged.scale < 0.3 and enlarged.points.max() > 3000


class LargestHeads:
    """Stands in for a network that sees no head below 6 pixels, among heads of 8 to 40."""

    def run(self, pixels):
        heads = np.linspace(8, 40, 100) * pixels.shape[1] / 4000
        cells = np.ones(np.array(pixels.shape[:2]) // 8, np.float32)
        seen = heads[heads >= 6]
        return DensityMaps(cells * len(seen) / cells.size, cells * np.log(np.median(seen)))


def test_a_strongly_shrunk_picture_is_counted_again_nearer(crowd):
    settings = Settings(resize="heads", side=1024, tile="off")
    counter = DensityCounter("fake", crowd.info, LargestHeads())
    assert counter.count(Image.new("RGB", (4000, 3000)), settings=settings).count == 100


def test_tiles_join_without_a_seam(crowd):
    picture = draw_crowd(500, (3200, 800), seed=2).picture
    tiled, whole = (crowd.count(picture, scale=1, tile=tile) for tile in ("auto", "off"))
    np.testing.assert_allclose(tiled.density, whole.density, atol=2e-3)
    assert whole.low is None  # the range was not calibrated for these settings


def test_the_onnx_file_is_the_safetensors_file_in_int8(crowd, folder, scene):
    (folder / "model.onnx").unlink()
    on_torch, rounded = (c.count(scene.picture, scale=1) for c in (countlens.load(folder), crowd))
    assert rounded.count == pytest.approx(on_torch.count, rel=0.02)
    assert np.abs(rounded.density - on_torch.density).sum() < 0.1 * on_torch.count


def test_threads_share_a_counter(crowd, scene):
    pictures = [scene.picture.crop((0, 0, 128 * n, 256)) for n in range(1, 5)] * 2
    with ThreadPoolExecutor(4) as pool:
        counts = [result.count for result in pool.map(crowd.count, pictures)]
    assert counts == [crowd.count(picture).count for picture in pictures]


def test_counting_a_crowd_imports_nothing_heavy_and_prints_nothing(photo):
    code = (
        "import countlens, sys; countlens.count(sys.argv[1]);"
        "sys.exit(bool({'torch', 'transformers', 'scipy', 'huggingface_hub'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", code, photo], capture_output=True, check=True)
    assert (done.stdout, done.stderr) == (b"", b"")


@pytest.mark.parametrize("name", BUNDLED)
def test_bundled_models_keep_to_their_size(name):
    assert sum(file.stat().st_size for file in BUNDLED[name].iterdir()) <= 20e6


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors: tensors.pop("output.bias"), r"1 missing \(output.bias"),
        (lambda tensors: tensors.update(extra=np.zeros(1)), "1 unexpected"),
        (lambda tensors: tensors.update({"output.bias": np.zeros(2)}), "wrong shape"),
        (lambda tensors: tensors.update({"output.bias": np.full(1, np.nan)}), "not finite"),
    ],
)
def test_loading_is_strict(folder, change, message):
    tensors = load_file(BUNDLED["crowd"] / "model.safetensors")
    change(tensors)
    save_file(tensors, folder / "model.safetensors")
    (folder / "model.onnx").unlink()
    with pytest.raises(countlens.ModelError, match=message):
        countlens.load(folder)


def test_damaged_and_newer_folders_are_refused(folder, edit_json):
    (folder / "model.onnx").write_bytes(b"not a graph")
    with pytest.raises(countlens.ModelError, match=r"model\.onnx: the weights cannot be read"):
        countlens.load(folder)
    edit_json(folder / "countlens.json", lambda info: info.update(format_version=99))
    with pytest.raises(countlens.ModelError, match="newer countlens"):
        countlens.load(folder)


def test_half_precision_is_close_or_refused_where_it_would_crawl(scene):
    if not has_fast_bfloat16(resolve_device("cpu")):
        with pytest.raises(countlens.UsageError, match="no half precision"):
            countlens.load("crowd", "cpu+half")
        return
    full, half = (countlens.load("crowd", d).count(scene.picture) for d in ("cpu:0", "cpu+half"))
    assert 0 < abs(half.count / full.count - 1) < 0.05
