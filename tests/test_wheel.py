import os
import subprocess
import sys
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder


def test_the_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    (wheel,) = WheelBuilder(str(Path(__file__).parents[1])).build(
        directory=str(tmp_path), versions=["standard"]
    )
    site = tmp_path / "site"
    subprocess.run([sys.executable, "-m", "zipfile", "-e", wheel, site], check=True)
    code = "import countlens.cli as c; print(c.__file__); c.main(['demo'])"
    environment = os.environ | {"PYTHONPATH": str(site), "HF_HUB_OFFLINE": "1"}
    out = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True
    )
    assert str(site) in out and "people counted" in out
    for name in (
        "bundled/compact/model.safetensors",
        "recipes/crowd.toml",
        "studies/w2net-size.toml",
    ):
        assert (site / "countlens" / name).is_file()
