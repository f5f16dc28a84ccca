import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from countlens.data import read_dataset
from countlens.errors import DataError
from countlens.server.labels import Dots, read_labels, write_labels
from countlens.server.models import Served
from countlens.server.project import Conflict, Missing, Project, revision
from countlens.server.roster import Roster
from countlens.server.tuning import Tuning

NOTHING = revision({})


def dots(*points, checked=True):
    return Dots(np.array([(*p, np.nan, np.nan)[:4] for p in points], float).reshape(-1, 4), checked)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def add(project, tmp_path):
    def add(name, shade=0):
        Image.new("L", (40, 30), shade).save(tmp_path / "upload", "PNG")
        return project.add(tmp_path / "upload", name)

    return add


def test_a_picture_never_takes_the_place_of_another(add, project):
    names = [add(n, shade).name for n, shade in (("a.png", 1), ("a.png", 1), ("A.png", 2))]
    assert names == ["a.png", "a.png", "A-2.png"]
    odd = ("../../up.png", "points.csv", ".hidden.png", "NUL.png", "a:b.png", "é" * 300 + ".png")
    added = [add(name) for name in odd]
    assert {entry.path.parent for entry in added} == {project.folder}
    assert len(project.entries()) == 2 + len(odd)


def test_only_checked_dots_are_labels(add, project):
    first, second = add("=a.png"), add("b.png", 1)
    project.save(first, NOTHING, {"-gull": dots((1, 2), (3, 4, 5, 6)), "tern": dots()})
    project.save(second, NOTHING, {"-gull": dots((7, 8), checked=False), "tern": dots((9, 9))})
    found = {s.image.name: s.objects for s in read_dataset(project.folder).samples}
    sizes = {name: {n: len(objects) for n, objects in of.items()} for name, of in found.items()}
    assert sizes == {"=a.png": {"-gull": 2, "tern": 0}, "b.png": {"tern": 1}}
    tuning = Tuning(project, Roster(Served(["crowd"], "cpu", print), project, print))
    assert [(s.phrases, list(s.labels)) for s in tuning.subjects()] == [
        (["-gull"], ["=a.png"]),
        (["tern"], ["=a.png", "b.png"]),
    ]


def test_two_servers_lose_none_of_each_others_corrections(add, project):
    first, second, other = add("a.png"), add("b.png", 1), Project(project.folder)
    project.save(first, NOTHING, {"gull": dots((1, 2))})
    other.save(second, NOTHING, {"gull": dots((3, 4))})
    with pytest.raises(Conflict):
        other.save(first, NOTHING, {"gull": dots((5, 6))})
    stored = {name: layers["gull"].listed() for name, layers in project.labels().items()}
    assert stored == {"a.png": [[1, 2]], "b.png": [[3, 4]]}


def test_a_removed_picture_is_kept_aside_with_its_dots(add, project):
    entry = add("a.png")
    project.save(entry, NOTHING, {"gull": dots((1, 2))})
    project.remove(entry)
    assert not project.entries() and not project.labels()
    with pytest.raises(Missing):
        project.find(entry.id)
    (aside,) = (project.private / "removed").iterdir()
    assert read_dataset(aside).samples[0].objects["gull"].points_xy.tolist() == [[1, 2]]


def test_a_deleted_pictures_dots_go_to_no_namesake(add, project):
    add("a.png")
    table = "image,x,y,label,checked\nday1/a.png,1,2,gull,yes\na.jpg,3,4,gull,yes\n"
    (project.folder / "points.csv").write_text(table)
    assert list(project.labels()) == ["day1/a.png", "a.jpg"]


def test_a_table_from_a_spreadsheet_is_kept_whole(add, project):
    entry = add("a.png")
    (project.folder / "points.csv").write_text(
        "Birds\nLabel;Image;X;Y;Checked\nGull;C:\\old\\A.PNG;1,25;2;TRUE\n\ntern;gone.png;3;4;\n"
    )
    project.save(entry, revision(project.labels()["a.png"]), {"tern": dots((5, 6))})
    assert (project.folder / "points.csv").read_text("utf-8-sig").splitlines()[1:] == [
        "a.png,1.25,2.0,Gull,,,yes",
        "a.png,5.0,6.0,tern,,,yes",
        "gone.png,3.0,4.0,tern,,,no",
    ]


@pytest.mark.parametrize("table", ["image,x,y\na,1,2", "image,x,y,label,checked,age\na,1,2,b,1,3"])
def test_a_table_that_would_change_its_meaning_is_refused(tmp_path, table):
    (tmp_path / "points.csv").write_text(table)
    with pytest.raises(DataError, match="columns"):
        Project(tmp_path)


@given(
    st.dictionaries(
        st.text("ab é'\"=-,;", min_size=1, max_size=6).filter(lambda text: text == text.strip()),
        st.tuples(st.lists(st.tuples(*[st.floats(0, 9999)] * 2), max_size=4), st.booleans()),
        min_size=1,
    )
)
def test_labels_come_back_as_they_were_written(tmp_path_factory, drawn):
    folder = tmp_path_factory.mktemp("labels")
    layers = {label: dots(*points, checked=mark) for label, (points, mark) in drawn.items()}
    write_labels(folder, {"a.png": layers})
    assert revision(read_labels(folder)["a.png"]) == revision(layers)
