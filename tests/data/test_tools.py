"""Each labelling tool's own conventions, against positions worked out by hand."""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_files import lay_out, points_of
from PIL import Image

from countlens import DataError
from countlens.data import read_dataset
from countlens.media import load_picture

PICTURES = {"café 1.png": (200, 100), "b.png": (200, 100)}
EXPECTED = {
    ("café 1.png", "bird"): [[50, 20], [150, 80]],
    ("café 1.png", "nest"): [[100, 50]],
    ("b.png", "bird"): [],
    ("b.png", "nest"): [],
}


def coco(*annotations, categories=({"id": 1, "name": "bird"}, {"id": 7, "name": "nest"})):
    images = [{"id": n, "file_name": f"img/{name}"} for n, name in enumerate(PICTURES)]
    listed = [{"image_id": 0, "category_id": 1} | annotation for annotation in annotations]
    return {"images": images, "annotations": listed, "categories": list(categories)}


def cvat(shapes):
    return f"""<annotations><image name="café 1.png" width="200" height="100">{shapes}</image>
        <image name="b.png" width="200" height="100"/></annotations>"""


def cell_counter(name, types):
    kinds = "".join(
        f"<Marker_Type><Type>{number}</Type><Name>{label}</Name>"
        + "".join(f"<Marker><MarkerX>{x}</MarkerX><MarkerY>{y}</MarkerY></Marker>" for x, y in dots)
        + "</Marker_Type>"
        for number, (label, dots) in enumerate(types.items(), 1)
    )
    return f"""<CellCounter_Marker_File><Image_Properties><Image_Filename>{name}</Image_Filename>
        </Image_Properties><Marker_Data>{kinds}</Marker_Data></CellCounter_Marker_File>"""


REGIONS = [
    {"x": 25, "y": 20, "width": 0.5, "keypointlabels": ["bird"]},
    # 20 x 10 pixels, turned a quarter about its corner at (155, 70).
    {"x": 77.5, "y": 70, "width": 10, "height": 10, "rotation": 90, "rectanglelabels": ["bird"]},
    {"points": [[40, 40], [60, 40], [50, 60]], "polygonlabels": ["nest"]},
]
UPLOAD = "/data/upload/3/0a1b2c3d-caf%C3%A9_1.png"
FORMATS = {
    "COCO": {
        "annotations/all.json": coco(
            {"bbox": [40, 15, 20, 10]},
            {"keypoints": [150, 80, 2], "bbox": [150, 80, 0, 0]},
            {"category_id": 7, "segmentation": [[90, 40, 110, 40, 100, 60]]},
        )
    },
    "CVAT": {
        "annotations.xml": cvat(
            '<points label="bird" points="50,20;150,80"/><tag label="sunny"/>'
            '<ellipse label="nest" cx="100" cy="50" rx="9" ry="4"/>'
        )
    },
    "LabelMe": {
        "café 1.json": {
            "imagePath": "..\\old name.png",
            "shapes": [
                {"label": "bird", "shape_type": "point", "points": [[50, 20]]},
                {"label": "bird", "shape_type": "circle", "points": [[150, 80], [153, 84]]},
                {"label": "nest", "group_id": 1, "points": [[90, 40], [95, 40], [95, 60]]},
                {"label": "nest", "group_id": 1, "points": [[105, 40], [110, 40], [105, 45]]},
            ],
        },
        "b.json": {"imagePath": "b.png", "shapes": []},
    },
    "Label Studio": {
        "project.json": [
            {
                "data": {"image": UPLOAD},
                "annotations": [
                    {"id": 2, "result": [{"id": n, "value": v} for n, v in enumerate(REGIONS)]},
                    {"id": 1, "result": []},
                    {"id": 3, "result": [], "was_cancelled": True},
                ],
            },
            {"data": {"img": "/data/local-files/?d=x/b.png"}, "annotations": [{"result": []}]},
            {"data": {"image": "never-labelled.png"}, "annotations": []},
        ]
    },
    "Label Studio, JSON-MIN": {
        "project.json": [
            {"image": UPLOAD, "label": REGIONS, "annotator": 1},
            {"image": "s3://bucket/b.png", "annotator": 1},
        ]
    },
    "DotDotGoose": {
        "survey.pnt": {
            "points": {
                "café 1.png": {
                    "bird": [{"x": 50, "y": 20}, {"x": 150, "y": 80}],
                    "nest": [{"x": 100, "y": 50}],
                },
                "b.png": {},
            }
        },
        "stale.csv": "survey id,image,class,x,y\n,b.png,bird,1,1",
    },
    "DotDotGoose, exported": {
        "dots.csv": "survey id,image,class,x,y\n,café 1.png,bird,50.0,20.0\n"
        ",café 1.png,bird,150.0,80.0\n,café 1.png,nest,100.0,50.0\n,b.png,,,",
        "counts.csv": "survey id,image,bird,nest,x,y\n,café 1.png,2,1,-73.9,40.7",
    },
    "ImageJ Cell Counter": {
        "CellCounter_1.xml": cell_counter(
            "café 1.png", {"bird": [(50, 20), (150, 80)], "nest": [(100, 50)], "Type 3": []}
        ),
        "CellCounter_b.xml": cell_counter("Counter Window - b", {"bird": []}),
    },
    "countlens records": {
        "results.jsonl": "\n".join(
            json.dumps({"source": f"photos/{name}", "prompt": label, "points": points})
            for (name, label), points in EXPECTED.items()
        )
    },
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_points(tmp_path, name):
    dataset = read_dataset(lay_out(tmp_path, PICTURES | FORMATS[name]))
    assert (dataset.kind, dataset.problems) == (name.partition(",")[0], [])
    found = points_of(dataset)
    assert found.keys() == EXPECTED.keys()
    for key, points in EXPECTED.items():
        np.testing.assert_allclose(found[key], points)


@pytest.mark.parametrize(
    "files",
    [
        {"Results.csv": " ,Label,X,Y\n1,a.tif:0001-0002,25,10\n2,a.tif,75,40\n3,Mean,50,25"},
        {"Results of a.csv": " ;X;Y;Counter\n1;25,0;10;0\n2;75;40,0;0"},
        {"a.txt": "25.0000\t10.0000\n75.0000\t40.0000\n"},
        {"a.csv": "X,Y\n50,20\n150,80"},  # measured after the scale was removed
    ],
)
def test_imagej_measures_in_the_pictures_calibrated_unit(tmp_path, files):
    calibration = {"description": "ImageJ=1.54f\nunit=micron\n", "resolution_unit": 1}
    Image.new("L", (200, 100)).save(tmp_path / "a.tif", resolution=2, **calibration)
    dataset = read_dataset(lay_out(tmp_path, files | {"aa.png": (9, 9)}))
    assert points_of(dataset) == {("a.tif", ""): [[50, 20], [150, 80]]}


@pytest.mark.parametrize("orientation", range(1, 9))
def test_dots_placed_on_a_photo_as_stored_stay_on_their_object(tmp_path, orientation):
    stored, exif = Image.new("RGB", (40, 30)), Image.Exif()
    stored.putpixel((7, 3), (255, 0, 0))
    exif[0x0112] = orientation
    stored.save(tmp_path / "a.png", exif=exif)
    formats = {"a.pnt": {"points": {"a.png": {"bird": [{"x": 7.5, "y": 3.5}]}}}}
    if orientation > 4:  # the stated size gives it away
        formats["a.json"] = coco({"bbox": [7, 3, 1, 1]}) | {
            "images": [{"id": 0, "file_name": "a.png", "width": 40, "height": 30}]
        }
    for name in lay_out(tmp_path, formats) and formats:
        ((x, y),) = points_of(read_dataset(tmp_path / name))["a.png", "bird"]
        assert load_picture(tmp_path / "a.png").getpixel((int(x), int(y))) == (255, 0, 0)


def test_a_class_with_attributes_becomes_an_expression(tmp_path):
    def car(**attributes):
        inner = "".join(f'<attribute name="{k}">{v}</attribute>' for k, v in attributes.items())
        return f'<points label="car" points="5,5">{inner}</points>'

    shapes = car(colour="Red", parked="true", trailer="false", taxi="false", length="4.2")
    shapes += car(colour="blue", parked="false", trailer="true", taxi="false", length="3")
    assert read_dataset(lay_out(tmp_path, PICTURES | {"a.xml": cvat(shapes)})).labels == [
        "blue car not parked with trailer",
        "red car parked without trailer",
    ]


def test_a_coco_skeleton_is_one_object_and_a_crowd_makes_its_label_unknown(tmp_path):
    content = coco(
        {"keypoints": [10, 10, 2, 0, 0, 0, 30, 20, 1]},
        {"category_id": 7, "bbox": [0, 0, 90, 90], "iscrowd": 1},
        categories=({"id": 1, "name": "bird", "keypoints": "abc"}, {"id": 7, "name": "nest"}),
    )
    pictures = {f"images/{name}": size for name, size in PICTURES.items()}
    lay_out(tmp_path, pictures | {"annotations/a.json": content})
    dataset = read_dataset(tmp_path / "annotations/a.json")
    assert points_of(dataset) == {
        ("café 1.png", "bird"): [[20, 15]],
        ("b.png", "bird"): [],
        ("b.png", "nest"): [],
    }
    assert "annotation 2: marks a crowd" in dataset.problems[0]


def test_photos_that_dotdotgoose_only_lists_are_not_taught_as_empty(tmp_path):
    photos = {"0.png": {"bird": [{"x": 1, "y": 1}]}, "1.png": {"bird": []}}
    photos |= {f"{number}.png": {} for number in (2, 3, 4)}
    files = dict.fromkeys(photos, (9, 9)) | {"a.pnt": {"points": photos}}
    assert points_of(read_dataset(lay_out(tmp_path, files))) == {
        ("0.png", "bird"): [[1, 1]],
        ("1.png", "bird"): [],
    }


def test_counts_are_read_back_from_where_count_saves_them(run, photo, tmp_path):
    record = json.loads(run("count", photo, "--format", "jsonl", "--out", tmp_path / "out")[1])
    dataset = read_dataset(tmp_path / "out")
    assert points_of(dataset) == {(photo.name, ""): record["points"]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.json": '{"images": [\n{"id"'}, r"a\.json: cannot be read as JSON.*line 2"),
        ({"a.json": "[" * 100_000}, "cannot be read as JSON"),
        ({"a.json": coco({"bbox": [1, 2]})}, "annotation 1: cannot be read"),
        ({"a.json": coco({"bbox": [1, 2, 3, float("nan")]})}, "annotation 1: not a finite"),
        ({"a.json": coco({"category_id": 9})}, "category_id, 9, is not listed"),
        ({"a.xml": cvat('<box label="a" xtl="1"/>')}, "shape 1 of café 1.png.*'ytl' is missing"),
        ({"a.xml": "<annotations><track/></annotations>"}, "CVAT for images"),
        (
            {"b.json": {"imagePath": "", "shapes": [], "imageWidth": 400, "imageHeight": 200}},
            "labelled at 400 x 200, but is 200 x 100",
        ),
        ({"b.csv": "X,Y\n" + "".join(f"{n},2\n" for n in range(20))}, "not pixels"),
        ({"b.txt": "90 50\n91 n/a\n"}, "line 2: y must be a number"),
        ({"Results.csv": " ,Label,X,Y\n"}, "'Results' is missing"),
        ({"b.csv": "X,Y,Slice\n90,50,1\n90,50,2"}, "several slices"),
        ({"points.csv": "image,x,y\n" + "b.png,.5,.25\n" * 3}, "fractions"),
        ({"points.csv": "image,x,y\nb.png,5,\n"}, "line 2: x and y must both"),
        ({"points.csv": "image,x,y\nb.png,5,nan\n"}, "line 2: y must be a number"),
        ({"points.csv": "image,x,y,label\nb.png,5,5,a\nb.png,6,6,"}, "line 3: some points have no"),
    ],
)
def test_bad_exports_name_the_place_and_the_cause(tmp_path, files, message):
    with pytest.raises(DataError, match=message):
        read_dataset(lay_out(tmp_path, PICTURES | files))


@given(
    points=st.lists(st.tuples(st.integers(200, 10**6), st.integers(0, 10**6)), min_size=1),
    delimiter=st.sampled_from(",;\t"),
    mark=st.sampled_from(".,"),
    order=st.permutations(range(3)),
)
def test_a_table_reads_the_same_however_it_is_saved(
    tmp_path_factory, points, delimiter, mark, order
):
    rows = [("File", "X", "y")]
    rows += [("a.png", *(f'"{n / 100:.2f}"'.replace(".", mark) for n in xy)) for xy in points]
    table = "\n".join(delimiter.join(row[column] for column in order) for row in rows)
    folder = lay_out(tmp_path_factory.mktemp("table"), {"a.png": (9, 9), "dots.csv": table})
    assert points_of(read_dataset(folder)) == {("a.png", ""): (np.array(points) / 100).tolist()}


def test_check_names_every_problem_by_file_and_line_without_torch(tmp_path):
    rows = ["train/a.png,5,5", "train/a.png,5.2,5", "train/a.png,99,5", "gone.png,1,1"]
    rows += ["test/copy.png,8,8", "train/cut.png,2,2"]
    files = {"train/a.png": (40, 40), "train/cut.png": (40, 40), "test/other.png": (9, 9)}
    data = lay_out(tmp_path / "data", files | {"points.csv": "\n".join(["image,x,y", *rows])})
    Image.open(data / "train/a.png").resize((60, 60)).save(data / "test/copy.png")
    (data / "train/cut.png").write_bytes((data / "train/cut.png").read_bytes()[:200])
    call = "import sys; sys.modules['torch'] = None; from countlens.cli import main; main()"
    arguments = ["check", data, "--format", "json", "--out", tmp_path]
    done = subprocess.run([sys.executable, "-c", call, *arguments], capture_output=True)
    found = json.loads(done.stdout)
    assert (done.returncode, found["labels"]) == (1, {"": {"points": 4, "pictures": 2}})
    expected = (
        "points.csv, line 5: its picture 'gone.png' is missing",
        "other.png: has no labels",
        "points.csv, line 4: a.png: 1 of 3 points lie outside",
        "points.csv, line 3: a.png: 1 of 3 points are duplicates",
        "cut.png: damaged",
        "a.png: the same photo is in train and test",
    )
    assert all(words in problem for words, problem in zip(expected, found["problems"], strict=True))
    assert Image.open(tmp_path / "contact-sheet.jpg").width == 1920


def test_real_coco_and_cvat_files(shared):
    found = points_of(read_dataset(shared / "coco"))
    assert sum(map(len, found.values())) == 12
    assert found["terrain1.jpg", "human"][0] == [491 + 153 / 2, 1035 + 182 / 2]
    found = points_of(read_dataset(shared / "cvat"))
    assert found["img1.jpg", "label2"] == [[1, 2], [3, 4], [5, 6]]
    assert found["img0.jpg", "skeleton"] == [[3, 3]]
