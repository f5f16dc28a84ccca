import json
import shutil

import numpy as np
import pytest
from label_files import lay_out, points_of
from PIL import Image

from countlens import DataError, Phrase, evaluate
from countlens.data import read_dataset
from countlens.data.splits import select, with_validation

CLEAN = "image,x,y,label\ncafé.png,1.5,2,bird\ncafé.png,3,4.25,nest\nb.png,,,\n"


@pytest.mark.parametrize(
    "table",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\n\n"),
        "Birds, May\n\n" + CLEAN.replace(",", "\t"),
        "Label; Y; X; IMAGE\nbird;2;1,5;C:\\photos\\CAFE\u0301.PNG\n"
        "nest;4,25;3;café.png\n;;;\n;;;b.png\n",
    ],
)
def test_points_csv_as_people_save_it(tmp_path, table):
    lay_out(tmp_path, {"café.png": (20, 20), "b.png": (20, 20), "points.csv": table})
    assert points_of(read_dataset(tmp_path)) == {
        ("café.png", "bird"): [[1.5, 2]],
        ("café.png", "nest"): [[3, 4.25]],
        ("b.png", "bird"): [],
        ("b.png", "nest"): [],
    }


@pytest.mark.parametrize(
    "cells", ["1234,5;14,125", "1.234,5;14,125", "1,234.5;14.125", "1 234.5;14.125"]
)
def test_other_numbers_show_which_mark_is_decimal(tmp_path, cells):
    lay_out(tmp_path, {"a.png": (20, 20), "points.csv": f"image;x;y\na.png;{cells}"})
    assert points_of(read_dataset(tmp_path)) == {("a.png", ""): [[1234.5, 14.125]]}


def test_only_checked_pairs_are_labels(tmp_path):
    table = "image,x,y,label,checked\na.png,1,2,bird,yes\na.png,3,4,nest,\nb.png,5,6,bird,no\n"
    lay_out(tmp_path, {"a.png": (20, 20), "b.png": (20, 20), "points.csv": table})
    assert points_of(read_dataset(tmp_path)) == {("a.png", "bird"): [[1, 2]]}
    with pytest.raises(DataError, match="'nest' is not checked"):
        evaluate(tmp_path, "crowd")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"points.csv": "image,x,y\na.png,1,two\n"}, "line 2: y must be a number"),
        ({"points.csv": 'image,x,y\na.png,"1,234",5\n'}, "could be 1234 or 1.234"),
        ({"points.csv": "image,x,y\na.png,1,5,2,5\n"}, "more cells than the header"),
        ({"points.csv": "name,left,top\n"}, "no header"),
        ({"a.txt": "0 0.5 0.5 0.1 0.1\n0 120 80 10 10\n"}, "line 2.*fractions"),
        ({"a.txt": "3 0.5 0.5 0.1 0.1\n", "classes.txt": "cat\n"}, "no name for class 3"),
        ({"a.xml": "<annotation><object><name>x</name></object></annotation>"}, "xmin> is missing"),
        ({"a.xml": "<annotation>"}, r"a\.xml: cannot be read as XML"),
        (
            {"points.csv": "image,x,y\na.png,1,1", "copy.csv": "image,x,y\na.png,1,1"},
            "repeated labels",
        ),
        (
            {"points.csv": "image,x,y\ncam1/a.png,1,1\ncam2/a.png,2,2"},
            "restore the missing picture",
        ),
        ({}, "no labels found"),
    ],
)
def test_bad_labels_name_the_file_and_the_cause(tmp_path, files, message):
    with pytest.raises(DataError, match=message):
        read_dataset(lay_out(tmp_path, {"a.png": (20, 20), **files}))


def test_problems_are_reported_by_name_and_strays_still_count(tmp_path):
    table = "image,x,y\na.png,5,5\na.png,50,5\ngone.png,1,1\n"
    dataset = read_dataset(
        lay_out(tmp_path, {"a.png": (20, 20), "extra.png": (9, 9), "points.csv": table})
    )
    assert len(dataset.samples[0].all_objects) == 2
    for problem, words in zip(
        dataset.problems, ("gone.png' is missing", "extra.png: has no", "1 of 2"), strict=True
    ):
        assert words in problem


def test_a_missing_picture_is_not_replaced_by_its_namesake_in_another_split(tmp_path):
    files = {"Train/img_1.jpg": (9, 9), "Train/img_1_ann.mat": [], "Test/img_1_ann.mat": []}
    (tmp_path / "notes.csv").write_bytes("café".encode("cp1252"))
    dataset = read_dataset(lay_out(tmp_path, files | {"splits.json": {}}))
    assert [sample.split for sample in dataset.samples] == ["train"]
    assert "'img_1' is missing" in dataset.problems[0]


def test_labels_that_mean_one_phrase_are_joined(tmp_path):
    table = "image,x,y,label\na.png,1,2,masked people\na.png,3,4,person with a mask"
    (sample,) = read_dataset(lay_out(tmp_path, {"a.png": (20, 20), "points.csv": table})).samples
    phrase = Phrase(text="person wearing a mask")
    assert len(sample.answers(dict.fromkeys(sample.objects, phrase))[phrase]) == 2


def test_yolo_and_voc_give_the_same_boxes(tmp_path):
    box = "<bndbox><xmin>20</xmin><ymin>10</ymin><xmax>60</xmax><ymax>20</ymax></bndbox>"
    voc = {"Annotations/a.xml": f"<annotation><object><name>cat</name>{box}</object></annotation>"}
    voc["ImageSets/Main/val.txt"] = "a\n"
    yolo = {"labels/val/a.txt": "1 0.2 0.3 0.2 0.2\n", "data.yaml": "names: {0: dog, 1: cat}"}
    for name, files in (
        ("voc", voc | {"JPEGImages/a.png": (200, 50)}),
        ("yolo", yolo | {"images/val/a.png": (200, 50)}),
    ):
        (sample,) = read_dataset(lay_out(tmp_path / name, files)).samples
        assert sample.split == "val"
        np.testing.assert_allclose(sample.objects["cat"].points_xy, [[40, 15]])
        np.testing.assert_allclose(sample.objects["cat"].sizes_wh, [[40, 10]])


BENCHMARKS = {
    "UCF-QNRF": {"Test/img_0001.jpg": (64, 48), "Test/img_0001_ann.mat": [[11, 21], [31, 41]]},
    "JHU-Crowd++": {
        "test/images/0002.jpg": (64, 48),
        "test/gt/0002.txt": "10 20 5 5 1 0\n30 40 5 5 2 1\n",
    },
    "NWPU-Crowd": {
        "images/3110.jpg": (64, 48),
        "mats/3110.mat": [[11, 21], [31, 41]],
        "val.txt": "3110 1 2",
    },
    "CARPK": {
        "data/Images/a.png": (64, 48),
        "data/Annotations/a.txt": "5 10 15 30 1\n28 38 32 42 1\n",
        "data/ImageSets/test.txt": "a\n",
    },
    "REC-8K": {
        "rec-8k/a.jpg": (64, 48),
        "anno/splits.json": {"test": [["a.jpg", "red car"]]},
        "anno/annotations.json": {
            "a.jpg": {
                "red car": {"class": "car", "attribute": "red", "points": [[10, 20], [30, 40]]}
            }
        },
    },
    "FSC-147": {
        "images_384_VarV2/2.jpg": (64, 48),
        "annotation_FSC147_384.json": {"2.jpg": {"points": [[10, 20], [30, 40]]}},
        "Train_Test_Val_FSC_147.json": {"test": ["2.jpg"], "test_coco": ["2.jpg"]},
        "ImageClasses_FSC147.txt": "2.jpg\tsea shells\n",
    },
}


@pytest.mark.parametrize("kind", BENCHMARKS)
def test_benchmarks_in_their_published_layout(tmp_path, kind):
    dataset = read_dataset(lay_out(tmp_path, BENCHMARKS[kind]))
    assert (dataset.kind, dataset.problems) == (kind, [])
    assert list(points_of(dataset).values()) == [[[10, 20], [30, 40]]]
    assert select(dataset, None)[0] == ("val" if kind == "NWPU-Crowd" else "test")


def test_nwpu_test_pictures_give_a_submission_file(tmp_path, run):
    files = BENCHMARKS["NWPU-Crowd"] | {
        "test.txt": "3610\n3611\n",
        "images/3610.jpg": (64, 48),
        "images/3611.jpg": (64, 48),
    }
    data = lay_out(tmp_path / "nwpu", files)
    assert read_dataset(data).samples[-1].tags == {"luminance": "L1", "scene": "S2"}
    assert run("evaluate", data, "--split", "test", "--out", tmp_path / "out")[0] == 0
    rows = [
        line.split(" ") for line in (tmp_path / "out" / "submission.txt").read_text().splitlines()
    ]
    assert [(name, float(count) >= 0) for name, count in rows] == [("3610", True), ("3611", True)]


def test_validation_is_a_tenth_and_no_photo_is_in_two_splits(tmp_path):
    names = [f"train/{n}.png" for n in range(40)] + ["test/0.png"]
    lay_out(tmp_path, dict.fromkeys(names, (64, 64)))
    copies = {f"train/copy-{n}.jpg": name for n, name in enumerate(names)}
    for copy, name in copies.items():
        Image.open(tmp_path / name).resize((90, 90)).transpose(0).save(tmp_path / copy)
    lay_out(tmp_path, {"points.csv": "image,x,y\n" + "\n".join([*names, *copies])})
    dataset = with_validation(read_dataset(tmp_path))
    split = {
        sample.image.relative_to(tmp_path).as_posix(): sample.split for sample in dataset.samples
    }
    assert list(split.values()).count("val") == 8
    assert all(split[copy] == split[name] for copy, name in list(copies.items())[:-1])
    assert "train/copy-40.jpg" not in split and "copy-40.jpg: left out" in dataset.problems[0]


@pytest.mark.parametrize(
    ("folder", "kind", "pictures"),
    [
        ("shanghaitech", "ShanghaiTech", 12),
        ("hardhat", "Pascal VOC", 8),
        ("chess", "YOLO", 8),
        ("blood", "YOLO", 8),
    ],
)
def test_real_samples(shared, folder, kind, pictures):
    dataset = read_dataset(shared / folder)
    assert (dataset.kind, len(dataset.samples), dataset.problems) == (kind, pictures, [])
    found = sum(len(sample.all_objects) for sample in dataset.samples)
    if kind == "YOLO":
        files = [f for f in (shared / folder).rglob("*.txt") if f.name != "classes.txt"]
        assert found == sum(len(f.read_text().split()) for f in files) / 5
    elif kind == "Pascal VOC":
        assert found == sum(
            f.read_text().count("<object>") for f in (shared / folder).rglob("*.xml")
        )
    else:
        assert [len(s.all_objects) for s in select(dataset, "test")[1]][::3] == [172, 23]


def test_real_ucf_cc_50_has_folds_and_a_stray_point(shared):
    dataset = read_dataset(shared / "ucf_cc_50")
    assert [sample.image.name for sample in select(dataset, "fold-1")[1]] == ["4.jpg", "6.jpg"]
    assert any("6.jpg: 1 of" in problem for problem in dataset.problems)


def test_real_jhu_labels_agree_with_their_stated_counts(shared, tmp_path):
    shutil.copytree(shared / "jhu" / "test", tmp_path / "test", copy_function=shutil.copyfile)
    (tmp_path / "test").chmod(0o755)
    lay_out(tmp_path, {f"test/images/{f.stem}.jpg": (8, 8) for f in tmp_path.rglob("gt/*.txt")})
    stated = dict(
        line.split(",")[:2]
        for line in (tmp_path / "test/image_labels.txt").read_text().splitlines()
    )
    samples = read_dataset(tmp_path).samples
    assert [len(s.all_objects) for s in samples] == [int(stated[s.image.stem]) for s in samples]
    assert len(samples) == 5 and all({"density", "weather"} == set(s.tags) for s in samples)


def test_real_split_files(shared, tmp_path):
    """Each with labels and a picture made up for its first entry."""
    image, text = json.loads((shared / "rec8k/splits.json").read_text())["train"][0]
    entry = {"class": "person", "attribute": "standing", "points": []}
    made_up = {
        "rec8k": ({image: (8, 8), "annotations.json": {image: {text: entry}}}, "train", 17_122),
        "fsc147": ({"2.jpg": (8, 8), "annotation_FSC147_384.json": {"2.jpg": entry}}, "test", 6135),
        "nwpu": ({"0001.jpg": (8, 8), "0001.mat": []}, "train", 5109),
    }
    for name, (files, split, entries) in made_up.items():
        texts = {file.name: file.read_text() for file in (shared / name).iterdir()}
        dataset = read_dataset(lay_out(tmp_path / name, files | texts))
        assert [(s.split, len(s.all_objects)) for s in dataset.samples] == [(split, 0)]
        assert len(dataset.problems) == entries - 1
