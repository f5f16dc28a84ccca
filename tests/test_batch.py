import io
import json
import shutil
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from footage import box, zone
from PIL import Image, ImageOps

from countlens import OutputError, Phrase, UsageError, count_all, errors
from countlens.checkpoint import BUNDLED
from countlens.inputs import open_picture
from countlens.job import Job
from countlens.media import load_picture, resized
from countlens.workers import in_order


@pytest.fixture
def folder(scene, tmp_path):
    for number in range(6):
        path = tmp_path / "photos" / f"day {number // 3}" / f"{number % 3}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        scene.picture.crop((50 * number, 200, 50 * number + 96, 264)).save(path)
    (tmp_path / "photos/day 0/1.jpg").write_text("no picture")
    return tmp_path / "photos"


@pytest.fixture
def counted(monkeypatch):
    """The names of the readable pictures that are counted."""
    names, count = [], Job._count
    monkeypatch.setattr(Job, "_count", lambda *given: names.append(given[2]) or count(*given))
    return names


def contents(out):
    return {p.relative_to(out): p.read_bytes() for p in out.rglob("*") if p.is_file()}


@pytest.mark.parametrize("seed", range(5))
def test_a_job_that_is_cut_off_at_any_byte_ends_as_an_unbroken_one(folder, tmp_path, counted, seed):
    out, prompts = tmp_path / "out", ["people", "crowd"]
    unbroken, files = list(count_all(folder, prompts, out=out)), contents(out)
    lines = (out / "results.jsonl").read_bytes()
    left = lines[: np.random.default_rng(seed).integers(len(lines))]
    (out / "results.jsonl").write_bytes(left)
    (out / "results.csv").unlink()
    (out / "overlays" / f".{'0' * 32}.jpg").touch()
    counted.clear()
    assert list(count_all(folder, prompts, out=out)) == unbroken
    assert contents(out) == files
    assert len(counted) == 6 - left[: left.rfind(b"\n") + 1].count(b'"count"') // 2


def test_a_killed_process_leaves_a_job_that_can_be_finished(folder, tmp_path):
    command = [sys.executable, "-m", "countlens", "count", folder, "--format", "jsonl", "--out"]
    with subprocess.Popen([*command, tmp_path / "out"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.kill()
    assert list(count_all(folder, out=tmp_path / "out")) == list(
        count_all(folder, out=tmp_path / "b")
    )
    assert contents(tmp_path / "out") == contents(tmp_path / "b")


def test_what_has_changed_is_counted_again_and_nothing_else(folder, tmp_path, counted, edit_json):
    out, model = tmp_path / "out", shutil.copytree(BUNDLED["crowd"], tmp_path / "model")

    def recounts(**options):
        counted.clear()
        printed = [
            record.get("count") for record in count_all(folder, model=model, out=out, **options)
        ]
        lines = (out / "results.jsonl").read_text().splitlines()
        assert [json.loads(line).get("count") for line in lines] == printed
        return len(counted)

    assert (recounts(), recounts(), recounts(every=5)) == (6, 0, 0)
    ImageOps.flip(Image.open(folder / "day 1/0.png")).save(folder / "day 1/0.png")
    assert recounts() == 1
    assert len((out / "replaced.jsonl").read_text().splitlines()) == 1
    next((out / "overlays").glob("2-*")).unlink()
    shutil.copy(folder / "day 0/0.png", folder / "day 0/1.jpg")
    assert recounts() == 2
    edit_json(model / "countlens.json", lambda info: info["settings"].update(density_floor=0.01))
    assert recounts() == 7
    for options in ({"scale": 0.5}, *({"zones": zone("a", box(0, 0, n, 9))} for n in (8, 9))):
        assert (recounts(**options), recounts(**options)) == (7, 0)


def test_a_phrase_is_a_prompt_like_any_other(photo, tmp_path, counted):
    for _ in range(2):
        (record,) = count_all(photo, Phrase(text="people"), out=tmp_path / "out", scale=0.25)
    assert record["prompt"] == "people" and len(counted) == 1


def test_two_runs_cannot_write_to_one_folder(folder, tmp_path):
    with closing(count_all(folder, out=tmp_path / "out")) as first:
        next(first)
        with pytest.raises(OutputError, match="another run"):
            next(count_all(folder, out=tmp_path / "out"))


def test_work_is_started_ahead_but_never_far():
    started = []
    tasks = (started.append(n) or (lambda n=n: (n, len(started))) for n in range(6))
    assert list(in_order(tasks, 3)) == [(0, 3), (1, 4), (2, 5), (3, 6), (4, 6), (5, 6)]


@pytest.mark.parametrize("every", [0, -1, float("nan")])
def test_a_wrong_interval_is_refused_at_once(folder, every):
    with pytest.raises(UsageError, match="--every"):
        count_all(folder, every=every)


def test_a_missing_extra_fails_only_what_needs_it(photo, tmp_path, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    video, picture = count_all([tmp_path / "a.mp4", photo])
    assert "'video' extra" in video["error"] and "count" in picture


def test_a_large_jpeg_is_decoded_small_and_looks_the_same(crowd, scene, tmp_path):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    scene.picture.resize((2563, 1921)).rotate(90, expand=True).save(file, "JPEG", exif=exif)
    picture, whole = open_picture(file.getvalue()), load_picture(file.getvalue())
    for size, window in (((512, 384), None), ((200, 100), (300, 900, 2300, 1900))):
        difference = picture.view(size, window).pixels - resized(whole, size, window).astype(int)
        assert np.abs(difference).mean() < 1.5
    assert picture.size == (2563, 1921) and list(picture._decoded) == [2, 4]
    reduced = crowd.count(file.getvalue(), scale=0.2)
    assert reduced.count == pytest.approx(crowd.count(whole, scale=0.2).count, rel=0.01)
    (tmp_path / "cut.jpg").write_bytes(file.getvalue()[:50_000])
    (record,) = count_all(tmp_path / "cut.jpg")
    assert record["error"].count("cut.jpg") == 1 and "cut short" in record["error"]


def test_a_folder_job_imports_nothing_heavy(folder, tmp_path):
    code = (
        "import countlens, sys; list(countlens.count_all(sys.argv[1], out=sys.argv[2]));"
        "print(*{'torch', 'scipy', 'shapely', 'av', 'rasterio', 'ray'} & {*sys.modules})"
    )
    command = [sys.executable, "-c", code, folder, tmp_path / "out"]
    assert subprocess.check_output(command).strip() == b""
