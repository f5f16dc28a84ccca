import json
from contextlib import closing
from datetime import UTC, datetime
from itertools import islice

import av
import numpy as np
import pytest
from footage import Camera, box, write_video, zone

import countlens
from countlens import count_all, stream
from countlens.job import Job
from countlens.media import source_name
from countlens.video import read_video


@pytest.fixture
def frames(scene):
    return [np.array(scene.picture)[200:296, 20 * n : 20 * n + 128] for n in range(12)]


def saved(out):
    return [json.loads(line) for line in (out / "results.jsonl").read_text().splitlines()]


def times_in(path):
    with av.open(path) as container:
        return [round(frame.time, 3) for frame in container.decode(video=0)]


def test_frames_count_as_pictures_do(run, crowd, frames, tmp_path):
    path, out = write_video(tmp_path / "Gate.MOV", frames), tmp_path / "out"
    status, text, _ = run("count", tmp_path, "--every", 2, "--format", "json", "--out", out)
    assert status == 0 and json.loads(text) == [
        crowd.count(frames[n]).to_dict() | {"source": str(path), "frame": n, "time": n / 2}
        for n in (0, 4, 8)
    ]
    assert times_in(out / saved(out)[0]["overlay"]) == [0, 2, 4]
    assert (out / saved(out)[0]["plot"]).is_file()
    with pytest.raises(countlens.UsageError, match="count_all"):
        countlens.count(path)


def test_uneven_frame_rates_and_rotation(frames, tmp_path):
    times = [0, 0.1, 0.2, 0.9, 1.0, 1.1, 4.5, 4.6, 5.2]
    # A phone held upright stores its frames on their side, to be turned clockwise.
    stored = [np.rot90(frame) for frame in frames[:9]]
    found = list(read_video(write_video(tmp_path / "v.mov", stored, times, rotation=-90), 1))
    assert [(frame.number, frame.time) for frame in found] == [(0, 0), (4, 1), (6, 4.5), (8, 5.2)]
    np.testing.assert_array_equal(found[2].image, frames[6])


def test_recordings_that_were_joined_are_counted_to_the_end(frames, tmp_path):
    part = write_video(tmp_path / "part.ts", frames, codec="libx264").read_bytes()
    (tmp_path / "both.ts").write_bytes(part * 2)
    times = [frame.time for frame in read_video(tmp_path / "both.ts", 1) if frame.image]
    assert len(times) >= 11 and times == sorted(times)


@pytest.mark.parametrize("form", ["table", "csv", "jsonl"])
def test_a_blind_camera_is_flagged_in_every_format(run, frames, tmp_path, form):
    dark, flat = frames[1] // 16, np.full_like(frames[0], 128)
    dark[:3, :30] = 255  # the camera's clock
    path = write_video(tmp_path / "v.mov", [frames[0], dark, flat, frames[1], frames[1]])
    lines = run("count", path, "--every", 0.5, "--format", form)[1].splitlines()[-5:]
    signs = [[sign for sign in ("dark", "flat", "frozen") if f"{sign} frame" in x] for x in lines]
    assert signs == [[], ["dark"], ["flat"], [], ["frozen"]]


def test_a_corrupt_frame_is_reported_and_the_rest_is_counted(frames, tmp_path):
    path = write_video(tmp_path / "v.mov", frames[:6], list(range(6)))
    parts = path.read_bytes().split(b"IHDR")
    path.write_bytes(b"IHDR".join(parts[:3]) + b"\0\0\0\0" + b"IHDR".join(parts[3:]))
    records = list(count_all(path, out=tmp_path / "out"))
    assert [record["time"] for record in records if "count" in record] == [0, 1, 3, 4, 5]
    assert ["error" in record for record in records].count(True) == 1
    assert list(count_all(path, out=tmp_path / "out")) == records
    assert len(saved(tmp_path / "out")) == 6


def test_what_is_no_whole_video_gets_one_error(frames, tmp_path):
    whole = write_video(tmp_path / "whole.mkv", frames, list(range(12)), "ffv1")
    (tmp_path / "cut.mkv").write_bytes(whole.read_bytes()[: whole.stat().st_size * 2 // 3])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile whole.mkv\n")
    (tmp_path / "empty.avi").touch()
    *counted, last = count_all(tmp_path / "cut.mkv")
    assert counted and "cut.mkv: cut short" in last["error"]
    for name, cause in (("list.mp4", "not a video"), ("empty.avi", "not a"), ("no.mp4", "no such")):
        (record,) = count_all(tmp_path / name, out=tmp_path / "out")
        assert record.keys() == {"source", "error"} and f"{name}: {cause}" in record["error"]
    (record,) = count_all(whole, zones=zone("far", box(500, 0, 600, 50)))
    assert "outside" in record["error"]


def test_a_video_goes_on_where_it_stopped(frames, tmp_path, monkeypatch):
    path, zones = write_video(tmp_path / "v.mov", frames), zone("a", box(0, 0, 60, 60))
    unbroken = list(count_all(path, out=tmp_path / "whole", zones=zones))
    with closing(count_all(path, out=tmp_path / "out", zones=zones)) as records:
        assert list(islice(records, 4)) == unbroken[:4]
        assert len(saved(tmp_path / "out")) == 4
    counted, do = [], Job.do
    monkeypatch.setattr(Job, "do", lambda job, task: counted.append(task.source) or do(job, task))
    for _ in range(2):
        assert list(count_all(path, out=tmp_path / "out", zones=zones)) == unbroken
    assert sorted(frame.time for frame in counted) == [4, 5]
    assert saved(tmp_path / "out") == saved(tmp_path / "whole")
    assert times_in(tmp_path / "out" / saved(tmp_path / "out")[0]["overlay"]) == list(range(6))


@pytest.fixture
def camera(frames, monkeypatch):
    monkeypatch.setattr(stream, "_SILENCE", 0.5)
    monkeypatch.setattr(stream, "_RETRY_PAUSE", 0.1)
    with closing(Camera(frames[0])) as camera:
        yield camera


def until(records, key):
    return next(record for record in islice(records, 300) if key in record)


def test_a_camera_that_dies_gives_errors_until_it_is_back(camera, tmp_path, capfd):
    address = f"rtsp://admin:hunter2@127.0.0.1:{camera.port}/live?password=hunter2"
    with closing(count_all(address, every=0.1, out=tmp_path, save_video=True)) as records:
        first = until(records, "count")
        for trouble in ("silent", False):
            camera.on = trouble
            until(records, "error")
            assert all("error" in record and record["timestamp"] for record in islice(records, 3))
            camera.on = True
            until(records, "count")
    assert datetime.fromisoformat(first["timestamp"]).tzinfo == UTC
    assert first["source"] == f"rtsp://127.0.0.1:{camera.port}/live?password="
    kept = saved(tmp_path)
    assert len(times_in(tmp_path / kept[-1]["overlay"])) > sum("count" in r for r in kept)
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        assert b"hunter2" not in path.read_bytes() + path.name.encode()
    assert capfd.readouterr() == ("", "")


def test_a_slow_reader_gets_the_newest_frame_and_no_video_is_saved(camera, tmp_path):
    address = f"rtsp://127.0.0.1:{camera.port}/"
    with closing(count_all(address, every=0.01, out=tmp_path)) as records:
        first, sent = until(records, "count"), camera.sent
        while camera.sent < sent + 40:
            stream.time.sleep(0.05)
        assert until(records, "count")["frame"] > first["frame"] + 10
    assert not list(tmp_path.rglob("*.mp4"))


@pytest.mark.parametrize(
    "address",
    [
        "rtsp://me:hunter2@127.0.0.1/a",
        "rtsp://me:a@b/c#hunter2@127.0.0.1/a",
        "RTSP:/me:hunter2@127.0.0.1/a",
        "rtsp://127.0.0.1/user=me_password=hunter2_channel=1",
        "http://127.0.0.1/a?user=me&pwd=x@hunter2",
    ],
)
def test_passwords_reach_no_message(run, photo, address):
    status, out, err = run("count", address, photo)
    assert status == 2 and source_name(address) in err and "hunter2" not in out + err
