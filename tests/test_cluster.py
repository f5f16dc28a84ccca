import os
import socket

import numpy as np
import pytest
import ray
from footage import box, write_video, zone
from ray._private import node, ray_constants

from countlens import count_all


@pytest.fixture
def cluster(monkeypatch):
    """One worker on the loopback address, with nothing that reaches beyond this machine."""
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv(ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR, "0")
    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", False)
    # Even without a dashboard or statistics, this process asks which cloud it is on.
    monkeypatch.setattr(node.Node, "start_api_server", lambda *_, **__: None)
    started = ray.init("local", num_cpus=1, object_store_memory=10**8, include_dashboard=False)
    yield started.address_info["gcs_address"]
    ray.shutdown()


def test_a_cluster_gives_the_same_records_though_a_worker_is_killed(
    cluster, scene, tmp_path, monkeypatch
):
    crops = [scene.picture.crop((30 * n, 200, 30 * n + 96, 264)) for n in range(10)]
    (folder := tmp_path / "in").mkdir()
    for number, crop in enumerate(crops):
        crop.save(folder / f"{number}.png")
    (folder / "5.jpg").write_text("no picture")
    write_video(folder / "v.mov", [np.array(crop) for crop in crops[:4]])
    zones = zone("a", box(0, 0, 50, 50))
    mark = tmp_path / "killed"

    def dying_once(plan, task):
        if task.name.endswith("3.png") and not mark.exists():
            mark.touch()
            os._exit(1)
        from countlens.cluster import _work  # the worker's own, which is not patched

        return _work(plan, task)

    monkeypatch.setattr("countlens.cluster._work", dying_once)
    there = list(count_all(folder, zones=zones, out=tmp_path / "there", ray=cluster))
    assert mark.exists() and there == list(count_all(folder, zones=zones, out=tmp_path / "here"))
    for name in ("results.jsonl", next((tmp_path / "here").glob("overlays/3-*")).name):
        first, second = (next((tmp_path / out).rglob(name)) for out in ("here", "there"))
        assert first.read_bytes() == second.read_bytes()


def test_a_cluster_that_is_not_there_gets_one_line(run, photo):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        status, _, err = run("count", photo, "--ray", f"127.0.0.1:{unheard.getsockname()[1]}")
    assert (status, len(err.splitlines())) == (2, 1) and "no Ray cluster" in err
