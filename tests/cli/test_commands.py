import csv
import io
import json
import re
import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
from PIL import Image

import countlens
from countlens.report.plots import regression


def test_demo(run, tmp_path):
    status, out, _ = run("demo", "--out", tmp_path)
    drawn, counted = (int(re.search(rf"{word}: +(\d+)", out)[1]) for word in ("drawn", "counted"))
    assert status == 0 and "drawn, not a photo" in out
    assert counted == pytest.approx(drawn, rel=0.1)
    assert Image.open(tmp_path / "drawn-crowd-counted.jpg").size == (1024, 768)


def test_every_format_gives_the_librarys_count(run, photo):
    record = countlens.count(photo).to_dict()
    assert json.loads(run("count", photo, "--format", "jsonl")[1]) == record
    assert json.loads(run("count", photo, "--format", "json")[1]) == [record]
    (row,) = csv.DictReader(io.StringIO(run("count", photo, "--format", "csv")[1]))
    assert float(row["count"]) == record["count"]
    assert run("count", photo)[1].splitlines()[1].split()[:2] == [
        str(photo),
        str(round(record["count"])),
    ]


def test_bad_files_get_one_line_each_and_the_rest_is_counted(run, photo, tmp_path):
    contents = {"empty.jpg": b"", "cut.png": photo.read_bytes()[:900], "notes.jpg": b"hello"}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "bare").mkdir()
    bad = [tmp_path / name for name in (*contents, "gone.jpg", "bare")]
    status, out, err = run("count", *bad, photo, "--format", "json")
    *failures, counted = json.loads(out)
    assert status == 1 and counted["count"] > 0
    causes = ("is empty", "cut short", "not a picture", "no such file", "no pictures")
    for path, cause, line, record in zip(bad, causes, err.splitlines(), failures, strict=True):
        assert str(path) in line and cause in line
        assert record == {"source": str(path), "error": line.removeprefix("error: ")}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("-p", " "), "prompt is empty"),
        (("--model", "crowds"), "unknown model 'crowds'"),
        (("--model", "crowd", "-p", "red car"), "cannot follow"),
        (("--protocol", "rec8k"), "no protocol"),
        (("--scale", "0"), "greater than 0"),
        (("--threshold", "nan"), "threshold"),
        (("--device", "abacus"), "cannot be used"),
    ],
)
def test_a_wrong_call_gets_one_line_and_status_2(run, photo, arguments, cause):
    status, out, err = run("count", photo, *arguments)
    assert (status, out, len(err.splitlines())) == (2, "", 1) and cause in err


def test_an_unreachable_hub_fails_only_the_prompts_that_need_it(run, photo, monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", unreachable)
    status, out, err = run("count", photo, "-p", "red car", "-p", "people", "--format", "json")
    cars, people = json.loads(out)
    assert (status, len(err.splitlines()), people["model"]) == (1, 1, "crowd")
    assert "models fetch" in cars["error"]


def test_out_keeps_namesakes_and_earlier_results_and_is_not_counted_again(run, photo, tmp_path):
    (tmp_path / "other").mkdir()
    namesake, out = shutil.copy(photo, tmp_path / "other"), tmp_path / "counted"
    for source in (photo, namesake, tmp_path):
        assert run("count", source, "--out", out)[0] == 0
        records = [json.loads(line) for line in (out / "results.jsonl").read_text().splitlines()]
        assert len(records) == (1 if source == photo else 2)
    assert len({record["overlay"] for record in records}) == 2
    assert all(Image.open(out / record["overlay"]).size == (512, 384) for record in records)


def test_a_failure_does_not_replace_an_earlier_count_and_prompts_are_not_doubled(
    run, photo, tmp_path
):
    out = tmp_path / "counted"
    run("count", photo, "-p", "people", "--out", out)
    run("count", photo, "-p", "people", "-p", "crowd", "--out", out)
    photo.write_bytes(b"")
    assert run("count", photo, "-p", "people", "--out", out)[0] == 1
    records = [json.loads(line) for line in (out / "results.jsonl").read_text().splitlines()]
    assert [record["prompt"] for record in records if "count" in record] == ["people", "crowd"]


def test_a_folder_called_crowd_is_not_the_built_in_model(run, tmp_path, monkeypatch, edit_json):
    monkeypatch.chdir(tmp_path)
    assert '--model "./crowd"' in run("models", "fetch", "crowd", "--out", "crowd")[2]
    edit_json(Path("crowd/countlens.json"), lambda info: info.update(description="mine"))
    assert countlens.load(Path("crowd")).info.description == "mine"
    assert countlens.load("crowd").info.description != "mine"


def test_a_result_says_when_its_protocol_was_changed(photo):
    assert countlens.count(photo, protocol="iiao").protocol == "iiao"
    assert countlens.count(photo, protocol="iiao", scale=0.5).protocol == "iiao (changed)"


def test_out_never_overwrites_a_file_of_the_users(run, photo, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    status, _, err = run("count", photo, "--out", tmp_path)
    assert status == 1 and "not written by countlens" in err
    assert (tmp_path / "results.csv").read_text() == "mine"


def test_file_names_stay_text(run, photo, monkeypatch):
    monkeypatch.chdir(photo.parent)
    photo.rename("=SUM(A1)[red].png")
    assert run("count", ".", "--format", "csv")[1].splitlines()[1].startswith("'=SUM")
    assert "=SUM(A1)[red].png" in run("count", ".")[1]


def test_evaluate_gives_the_mae_that_follows_from_count(run, scene, tmp_path):
    data, rows, true = tmp_path / "a&b", ["image,x,y"], []
    data.mkdir()
    for width in (200, 300, 400):
        scene.picture.crop((0, 0, width, 384)).save(data / f"{width}.png")
        inside = [f"{width}.png,{x},{y}" for x, y in scene.points_xy if x < width]
        rows, true = rows + inside, [*true, len(inside)]
    (data / "points.csv").write_text("\n".join(rows))
    counts = [record["count"] for record in json.loads(run("count", data, "--format", "json")[1])]
    status, out, _ = run("evaluate", data, "--format", "json", "--out", tmp_path / "report")
    assert (status, json.loads(out)["items"]) == (0, 3)
    assert json.loads(out)["mae"] == np.abs(np.subtract(counts, true)).mean()
    page = (tmp_path / "report/report.html").read_text("utf-8")
    assert "a&amp;b" in page and "a&b" not in page
    assert len(re.findall('src="data:image', page)) == len(re.findall("src=", page)) == 7


def test_the_regression_line_by_hand():
    assert regression([0, 1, 2], [0, 2, 1]) == pytest.approx((0.5, 0.5, 0.25))
    assert regression([3, 3], [1, 2]) is None


def test_models_lists_the_vocabulary(run):
    status, out, _ = run("models")
    assert status == 0 and re.search(r"person without a mask +compact +0\.\d\d", out)


def test_train_chooses_its_start_from_the_labels(run, dots, tmp_path):
    status, out, _ = run("train", dots / "plain", "--out", tmp_path, "--minutes", 0.01)
    assert status == 0 and "MAE" in out
    assert countlens.load(tmp_path).info.training["recipe"]["start"] == "crowd"
