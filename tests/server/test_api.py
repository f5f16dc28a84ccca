import http.client
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from fastapi.testclient import TestClient
from serving import serving

from countlens import checkpoint
from countlens.errors import UsageError
from countlens.scenes import draw_crowd
from countlens.server.access import Access
from countlens.server.app import create_app
from countlens.server.models import Served
from countlens.server.project import Project

TOKEN = "a-token-of-enough-length"
HALF = [[0, 0], [256, 0], [256, 384], [0, 384], [0, 0]]
ZONES = json.dumps(
    {"properties": {"name": "left"}, "geometry": {"type": "Polygon", "coordinates": [HALF]}}
)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    project = tmp_path_factory.mktemp("served") / "project"
    with (
        serving(project, "--model", "crowd", "--max-megabytes", 2) as (address, _),
        httpx.Client(base_url=address, timeout=120, trust_env=False) as client,
    ):
        yield client
    assert not project.exists()  # counting stores nothing


def in_process(tmp_path, models=("crowd",), access=None, waiting=4):
    served = Served(models, "cpu", pytest.fail)
    app = create_app(served, Project(tmp_path / "project"), access or Access(), 9, waiting, print)
    return served, TestClient(app, "http://localhost")


def post(client, photo, headers=None, **fields):
    files = {"image": (photo.name, photo.read_bytes())}
    return client.post("/api/count", files=files, data=fields, headers=headers)


def test_records_equal_the_command_lines(client, photo, run, monkeypatch):
    monkeypatch.chdir(photo.parent)
    (zones := photo.with_name("zones.json")).write_text(ZONES)
    options = ("-p", "people", "--scale", 0.75, "--zones", zones, "--format", "json")
    expected = json.loads(run("count", photo.name, *options)[1])
    assert post(client, photo, prompt="people", scale=0.75, zones=ZONES).json() == expected
    files = {"image": (photo.name, photo.read_bytes()), "zones": ("z.json", ZONES)}
    assert client.post("/api/count", files=files).json()[0]["zones"]["left"] > 0


def test_each_prompt_gets_its_own_model(tmp_path, photo, run, compact, monkeypatch):
    monkeypatch.chdir(photo.parent)
    prompts = ["workers with no hard hat", "person"]
    printed = run("count", photo.name, "-p", prompts[0], "-p", prompts[1], "--format", "json")[1]
    records = post(in_process(tmp_path, models=())[1], photo, prompt=prompts).json()
    assert [record["model"] for record in records] == ["compact", "crowd"]
    assert records == json.loads(printed)


def test_a_served_folder_answers_in_place_of_the_usual_model(tmp_path, photo):
    folder = str(shutil.copytree(checkpoint.BUNDLED["crowd"], tmp_path / "mine"))
    assert post(in_process(tmp_path, [folder])[1], photo).json()[0]["model"] == folder


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"prompt": "red car"}, "needs the model 'open'"),
        ({"prompt": ["person", "person wearing a mask"]}, "needs the model 'compact'"),
        ({"prompt": ""}, "the prompt is empty"),
        ({"prompt": [f"thing {n}" for n in range(300)]}, "more than 256 prompts"),
        ({"model": str(checkpoint.BUNDLED["crowd"])}, "is not served here"),
        ({"zones": __file__}, "zones: not JSON"),
        ({"scale": "nan"}, "scale"),
        ({"scale": "big"}, "scale: Input should be a valid number"),
        ({"tile": "sideways"}, "tile"),
        ({"protocol": "mine"}, "protocol"),
        ({"prompts": "person"}, "unknown field 'prompts'"),
        ({"scale": [1, 2]}, "more than once"),
    ],
)
def test_a_wrong_call_names_its_cause(client, photo, fields, cause):
    response = post(client, photo, **fields)
    assert response.status_code == 422 and cause in response.json()["detail"]


@pytest.mark.parametrize(
    ("kept", "cause"), [(0, "empty"), (5, "not a picture"), (900, "cut short")]
)
def test_a_bad_upload_names_the_file(client, photo, kept, cause):
    photo.write_bytes(photo.read_bytes()[:kept])
    response = post(client, photo)
    assert response.status_code == 422
    assert response.json()["detail"].startswith("square.png: ") and cause in response.text


def test_fields_in_the_wrong_form_are_refused(client, photo):
    files = {"image": photo.read_bytes()}
    assert client.post("/api/count?prompt=red car", files=files).status_code == 422
    assert client.post("/api/count", data={"image": str(photo)}).status_code == 422


def test_an_oversized_request_is_refused_before_its_body_is_sent(client):
    connection = http.client.HTTPConnection(client.base_url.host, client.base_url.port, timeout=60)
    connection.request("POST", "/api/count", headers={"Content-Length": "2000001"})
    assert connection.getresponse().status == 413
    connection.close()
    head = b'--b\r\nContent-Disposition: form-data; name="image"; filename="a.jpg"\r\n\r\n'
    chunks = iter([head, *[b"x" * 100_000] * 21, b"\r\n--b--\r\n"])
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    assert client.post("/api/count", content=chunks, headers=headers).status_code == 413


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.org"},
        {"Host": "localhost.example.org"},
        {"Host": "192.0.2.1"},
        {"Origin": "http://example.org"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_foreign_hosts_and_origins_are_refused(client, photo, headers):
    assert post(client, photo, headers).status_code == 403


@pytest.mark.parametrize(
    "options", [{"host": "0.0.0.0"}, {"host": ""}, {"names": ("a.example",)}, {"token": "short"}]
)
def test_other_addresses_need_a_good_token(options):
    with pytest.raises(UsageError, match="token"):
        Access(**options)


def test_the_token_guards_all_but_the_health_check(tmp_path, photo):
    _, client = in_process(tmp_path, access=Access("0.0.0.0", TOKEN, ("counts.example",)))
    assert client.get("/api/health").status_code == 200
    assert client.get("/api/project").status_code == 401
    assert post(client, photo, {"Authorization": f"Bearer {TOKEN}x"}).status_code == 401
    for host, status in (("counts.example", 200), ("192.0.2.1:80", 200), ("other.example", 403)):
        headers = {"Authorization": f"Bearer {TOKEN}", "Host": host}
        assert post(client, photo, headers).status_code == status


def test_a_full_line_answers_503_and_health_still_answers(tmp_path, photo, monkeypatch):
    served, client = in_process(tmp_path, waiting=1)
    backend, entered, released = served.named("crowd").backend, threading.Event(), threading.Event()
    run = backend.run
    monkeypatch.setattr(backend, "run", lambda p: (entered.set(), released.wait(60), run(p))[2])
    with client, ThreadPoolExecutor() as threads:
        first = threads.submit(post, client, photo)
        assert entered.wait(60)
        refused, health = post(client, photo), client.get("/api/health")
        released.set()
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "2")
        assert health.status_code == first.result().status_code == 200
        assert post(client, photo).status_code == 200


def test_eight_clients_each_get_their_own_answer(client, tmp_path, crowd):
    photos = [tmp_path / f"{seed}.png" for seed in range(10)]
    for seed, photo in enumerate(photos):
        draw_crowd(5 + 3 * seed, (256, 192), seed).picture.save(photo)
    expected = [[crowd.count(photo).to_dict() | {"source": photo.name}] for photo in photos[1:]]
    photos[0].write_bytes(b"no picture")
    with ThreadPoolExecutor(8) as threads:
        responses = list(threads.map(lambda photo: post(client, photo), photos * 4))
    assert [response.status_code for response in responses[::10]] == [422] * 4
    assert [r.json() for r in responses if r.status_code == 200] == expected * 4
