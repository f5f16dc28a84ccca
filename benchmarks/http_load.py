"""The server beside the Python call, under load, and the page with 10,000 dots.

    python benchmarks/http_load.py FOLDER [--only overhead load page]

FOLDER holds at least twenty real photos. Memory is read from /proc, so this needs Linux.
"""

import argparse
import collections
import re
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
from timing import medians, report

import countlens
from countlens.media import is_picture, list_files

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from serving import serving

PHRASE = "person without a helmet"
PAN_AND_ZOOM = """async () => {
  const canvas = document.getElementById("marks"), times = [];
  for (let frame = 0; frame <= 120; frame++) {
    const deltaY = frame % 40 < 20 ? -20 : 20;
    canvas.dispatchEvent(new WheelEvent("wheel", { deltaY, clientX: 600, clientY: 400 }));
    times.push(await new Promise(requestAnimationFrame));
  }
  return 120_000 / (times.at(-1) - times[0]);
}"""


def post(client: httpx.Client, name: str, content: bytes, **fields) -> httpx.Response:
    return client.post("/api/count", files={"image": (name, content)}, data=fields)


def overhead(client, server, photos) -> None:
    for prompt in ("person", PHRASE):
        seconds = medians(
            25,
            python=lambda p=prompt: countlens.count(photos[0], p).to_dict(),
            http=lambda p=prompt: post(client, "a", photos[0].read_bytes(), prompt=p).json(),
        )
        report(f"'{prompt}'", seconds, f"; HTTP adds {seconds['http'] / seconds['python'] - 1:.1%}")


def load(client, server, photos) -> None:
    def request(number: int) -> tuple[Path, str]:
        return photos[number % 19], PHRASE if number % 7 == 0 else "person"

    good = {request(number) for number in range(400)}
    right = {(p, text): countlens.count(p, text).to_dict() | {"source": p.name} for p, text in good}
    faults = ({"prompt": "red car"}, {"scale": "-1"}, {"zones": "{"}, {"model": "open"}, {})

    def ask(number: int) -> tuple[int, bool]:
        photo, prompt = request(number)
        if number % 10 == 9:
            fields = faults[number // 10 % len(faults)]
            response = post(
                client, photo.name, photo.read_bytes()[: None if fields else 999], **fields
            )
            return response.status_code, bool(response.json()["detail"])
        response = post(client, photo.name, photo.read_bytes(), prompt=prompt)
        return response.status_code, response.json() == [right[photo, prompt]]

    with ThreadPoolExecutor(8) as clients:
        for start in range(0, 400, 100):
            answers = collections.Counter(clients.map(ask, range(start, start + 100)))
            memory = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())
            print(f"(status, right): {dict(answers)}; peak {int(memory[1]) * 1024 / 1e6:.0f} MB")


def page(client, server, photos) -> None:
    from playwright.sync_api import expect, sync_playwright

    added = client.post("/api/project/pictures", files={"image": photos[0].read_bytes()}).json()
    view = client.get(address := f"/api/project/pictures/{added['id']}").json()
    dots = np.random.default_rng(0).random((10_000, 2)) * (view["width"], view["height"])
    layers = {"person": {"dots": dots.tolist(), "checked": False}}
    client.put(f"{address}/dots", json={"revision": view["revision"], "layers": layers})
    with sync_playwright() as playwright:
        options = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=options)
        tab = browser.new_page(viewport={"width": 1360, "height": 860})
        tab.goto(str(client.base_url))
        expect(tab.locator(".number")).to_have_text("10,000", timeout=60_000)
        print(f"zooming with 10,000 dots: {tab.evaluate(PAN_AND_ZOOM):.0f} frames a second")


def main() -> None:
    parts = {part.__name__: part for part in (overhead, load, page)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    given = parser.parse_args()
    photos = list(filter(is_picture, list_files(given.folder)))
    with (
        tempfile.TemporaryDirectory() as project,
        serving(project) as (address, server),
        httpx.Client(base_url=address, timeout=600, trust_env=False) as client,
    ):
        for name in given.only:
            parts[name](client, server, photos)


if __name__ == "__main__":
    main()
