"""The page in a real browser."""

import csv
import json
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from serving import serving

import countlens
from countlens.data import read_dataset
from countlens.scenes import draw_crowd

expect.set_options(timeout=60_000)
NO_NETWORK = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=NO_NETWORK)


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(viewport={"width": 1360, "height": 860}), []
    page.on("pageerror", errors.append)
    page.on("request", lambda r: "//127.0.0.1:" in r.url or errors.append(r.url))
    yield page
    page.close()
    assert not errors


@pytest.fixture
def photos(tmp_path):
    for seed in range(4):
        draw_crowd(12 + 4 * seed, (320, 240), seed).picture.save(tmp_path / f"{seed}.png")
    return sorted(tmp_path.glob("*.png"))


def spot(page, x, y):
    """Where a pixel of the 320 x 240 photo is on the screen."""
    page.evaluate("new Promise(requestAnimationFrame)")
    box = page.locator("#plane").bounding_box()
    return box["x"] + x * box["width"] / 320, box["y"] + y * box["height"] / 240


def rows(page, project, label):
    expect(page.locator("#saving")).to_have_text("All corrections saved")
    with (project / "points.csv").open(encoding="utf-8-sig") as file:
        return [row for row in csv.DictReader(file) if row["label"] == label and row["x"]]


def add_phrase(page, text):
    page.get_by_label("Phrase to count").fill(text)
    page.keyboard.press("Enter")
    expect(page.locator("#layers .active .title")).to_have_text(text)


def downloaded(page, button):
    with page.expect_download() as download:
        page.get_by_role("button", name=button, exact=True).click()
    return download.value.path()


def test_upload_count_correct_reload_fine_tune_and_recount(page, photos, tmp_path, crowd):
    project, number = tmp_path / "project", page.locator("#layers .number")
    counted = round(crowd.count(photos[0]).count)
    with serving(project, "--model", "crowd") as (address, server):
        page.goto(address)
        page.locator("#files").set_input_files(photos)
        expect(number).to_have_text(str(counted))
        expect(page.locator("#heat")).to_be_visible()

        page.get_by_text("Correct", exact=True).click()
        page.mouse.click(*spot(page, 10, 4))
        expect(number).to_have_text(str(counted + 1))
        page.mouse.down()
        page.mouse.move(*spot(page, 300, 5), steps=3)
        page.mouse.up()
        last = rows(page, project, "person")[-1]
        assert (float(last["x"]), float(last["y"])) == pytest.approx((300, 5), abs=1)
        page.keyboard.press("Delete")
        expect(number).to_have_text(str(counted))
        page.keyboard.press("Control+z")
        assert len(rows(page, project, "person")) == counted + 1
        assert last["checked"] == "no"

        page.route("**/dots", lambda route: (route.fetch(), route.abort()), times=1)
        page.mouse.click(*spot(page, 40, 4))  # stored, but the answer is lost
        expect(page.locator("#saving")).to_contain_text("Not saved")
        page.keyboard.press("Control+z")
        assert len(rows(page, project, "person")) == counted + 1

        server.kill()
        server.wait()
        page.mouse.click(*spot(page, 20, 4))
        expect(page.locator("#saving")).to_contain_text("Not saved")

    with serving(project, "--model", "crowd", port=address.rpartition(":")[2]):
        assert len(rows(page, project, "person")) == counted + 2
        page.reload()
        expect(number).to_have_text(str(counted + 2))
        expect(page.get_by_role("button", name="Fine-tune")).to_be_disabled()
        for index in range(4):
            page.locator("#photos .open").nth(index).click()
            page.get_by_label("Checked").check()
            expect(page.locator("#photos .badge").nth(index)).to_contain_text("checked")
        assert len(read_dataset(project).samples[0].objects["person"]) == counted + 2

        page.get_by_role("button", name="Fine-tune").click()
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("#tuning-news")).to_contain_text("cancelled")
        page.get_by_label("Minutes").fill("0.1")
        page.get_by_role("button", name="Fine-tune").click()
        expect(page.locator("#tuning-run")).to_be_visible()
        expect(page.locator("#tuning-run")).to_be_hidden(timeout=300_000)
        expect(page.locator("#models")).to_contain_text("Before (crowd)")
        expect(page.locator("#layers")).to_contain_text("crowd counts")

        page.get_by_role("button", name="Use this model").click()
        tuned = countlens.load(project / "models" / "model-1").count(photos[3])
        expect(page.locator("#layers")).to_contain_text(f"model-1 counts {round(tuned.count)}")
        assert len(read_dataset(project).samples) == 4
        assert not (project / ".countlens" / "tuning").exists()


def test_keys_zones_downloads_and_text_that_stays_text(page, photos, tmp_path):
    project, token = tmp_path / "project", "a-token-of-enough-length"
    with serving(project, "--model", "crowd", "--token", token) as (address, _):
        page.goto(address)
        page.get_by_label("Token", exact=True).fill(token)
        page.keyboard.press("Enter")
        page.locator("#files").set_input_files(
            [
                {"name": f"{HOSTILE}.txt", "mimeType": "text/plain", "buffer": b"no picture"},
                {"name": "=1+1.png", "mimeType": "image/png", "buffer": photos[0].read_bytes()},
            ]
        )
        expect(page.locator("#messages")).to_contain_text(f"{HOSTILE}.txt: not a picture")
        page.get_by_label("Dismiss").click()
        page.get_by_label("Stop counting person").click()
        expect(page.locator("#layers li")).to_have_count(0)
        add_phrase(page, HOSTILE)
        add_phrase(page, "=gull")
        assert not page.locator("img[src=x]").count()

        page.locator("#marks").focus()
        for key in ("c", "Enter", *["ArrowRight"] * 3, "Enter", "p", "1", "Escape"):
            page.keyboard.press(key)
        (middle,) = rows(page, project, HOSTILE)
        assert (middle["image"], middle["x"], middle["y"]) == ("'=1+1.png", "160.0", "120.0")
        assert float(rows(page, project, "'=gull")[0]["x"]) > 170

        page.keyboard.press("0")
        page.keyboard.press("z")
        for corner in ((20, 20), (165, 20), (165, 220), (20, 220), (20, 20)):
            page.mouse.click(*spot(page, *corner))
        expect(page.locator("#zones td")).to_have_text(["1", "0"])
        records = json.loads(downloaded(page, "JSON").read_text())
        assert [(r["prompt"], r["count"], r["zones"]["zone 1"]) for r in records] == [
            (HOSTILE, 1, 1),
            ("=gull", 1, 0),
        ]
        assert "\n'=1+1.png,,,,'=gull,corrected," in downloaded(page, "CSV").read_text()
        assert Image.open(downloaded(page, "Overlay")).size == (320, 240)

        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.goto(f"{address}/docs")
        expect(page.get_by_text("/api/count")).to_be_visible()
