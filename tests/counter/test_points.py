import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage

import countlens
from countlens import Phrase, PromptError, Settings
from countlens.backends import QueryScores
from countlens.backends.devices import has_fast_bfloat16
from countlens.config import ModelInfo, W2NetConfig
from countlens.counter import rules
from countlens.counter.points import PointCounter
from countlens.models.w2net.captions import Captioner

HELMETS = ["person wearing a helmet", "person without a helmet"]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("every_token", [True, False, False, False]),
        ("max_word", [True, True, True, True]),
        ("class_word", [True, True, False, False]),
    ],
)
def test_counting_rules_at_the_papers_threshold(vocabulary_file, rule, expected):
    caption = Captioner(vocabulary_file, 24)(Phrase(text="red car near square"))
    scores = [  # [CLS], red, car, near, square, the stop, [SEP]
        [0.26, 0.36, 0.4, 0.36, 0.36, 0, 0],
        [0.01, 0.26, 0.4, 0.0, 0.0, 0, 0],
        [0.24, 0.9, 0.4, 0.9, 0.9, 0, 0],  # more a square than a car
        [0.9, 0.24, 0.9, 0.9, 0.5, 0, 0],  # a car, but not red
    ]
    assert (rules.query_scores(np.array(scores), caption, rule) > 0.35).tolist() == expected


class Blobs:
    """Stands in for a network: it finds bright blobs in the channel that the phrase names."""

    size_multiple = smallest_side = 1

    def __init__(self, vocabulary_file, capacity):
        self.caption, self.capacity, self.sizes = Captioner(vocabulary_file, 24), capacity, []

    def run(self, pixels, captions, queries):
        self.sizes.append(pixels.shape[1::-1])
        answers = []
        for caption in captions:
            channel = pixels[..., ["red", "green", "blue"].index(caption.attribute)]
            blobs = ndimage.find_objects(ndimage.label(channel > 100)[0])[: self.capacity]
            corners = np.reshape([(x.start, y.start, x.stop, y.stop) for y, x in blobs], (-1, 2, 2))
            boxes = np.hstack([corners.mean(1), np.ptp(corners, axis=1)]) / np.tile(
                self.sizes[-1], 2
            )
            scores = np.outer(
                [channel[blob].max() / 256 for blob in blobs], np.ones(len(caption.ids))
            )
            answers.append(QueryScores(scores, boxes, self.capacity))
        return answers


@pytest.fixture
def blobs(vocabulary_file):
    def counter(capacity=900, **settings):
        settings = Settings(resize="short_side", side=200, **settings)
        info = ModelInfo(architecture=W2NetConfig(), settings=settings, any_phrase=True)
        return PointCounter("blobs", info, Blobs(vocabulary_file, capacity))

    return counter


def grid_of_dots():
    """400 red dots, some on every seam, and one large blue square across the middle."""
    y, x = np.mgrid[:800, :800]
    pixels = np.zeros((800, 800, 3), np.uint8)
    pixels[..., 0] = 255 * (((x + 4) % 39 < 14) & ((y + 4) % 39 < 14) & (np.minimum(x, y) > 20))
    pixels[250:550, 250:550, 2] = 255
    return pixels


def test_a_saturated_picture_is_tiled_and_seams_count_once(blobs):
    counter = blobs(capacity=150)
    dots, square = counter.count_each(grid_of_dots(), ["red dot", "blue square"])
    assert (dots.count, square.count) == (400, 1)
    assert len(np.unique(np.round((dots.points - 3) / 39), axis=0)) == 400
    assert counter.count(grid_of_dots(), "red dot", tile="off").count == 150


@pytest.mark.parametrize(("side", "options"), [(2000, {}), (3600, {"scale": 1})])
def test_thousands_of_objects_are_each_counted_once(blobs, side, options):
    pitch, jitter = side // 50, np.random.default_rng(0).integers(0, 18, (2500, 2))
    pixels = np.zeros((side, side, 3), np.uint8)
    for x, y in jitter + pitch * np.indices((50, 50)).reshape(2, -1).T:
        pixels[y : y + 12, x : x + 12, 0] = 255
    assert blobs().count(pixels, "red dot", **options).count == 2500


def test_fsc147s_rule_counts_four_quarters_above_its_limit(blobs):
    counter = blobs(tile="off", quarter_above=300)
    assert counter.count(grid_of_dots(), "blue square").count == 1
    assert counter.count(grid_of_dots(), "red dot").count >= 400
    assert counter.backend.sizes == [(200, 200)] * 6


def test_exclude_drops_only_what_fits_the_other_phrase_better(blobs):
    pixels = np.zeros((200, 200, 3), np.uint8)
    pixels[10:50, 10:50], pixels[10:50, 80:120], pixels[90:130, 10:50] = (
        (200, 0, 0),
        (200, 250, 0),
        (200, 150, 0),
    )
    result = blobs().count(pixels, "red square", exclude="green square")
    assert result.points.round().tolist() == [[30, 30], [30, 110]]


def test_a_count_does_not_depend_on_other_prompts_or_threads(untuned, noise):
    prompts, options = (
        ["cat", "big red car on a square", "blue dot"],
        {"scale": 1, "threshold": 0.05},
    )
    together = untuned.count_each(noise, prompts, **options)
    with ThreadPoolExecutor(3) as pool:
        alone = list(pool.map(lambda prompt: untuned.count(noise, prompt, **options), prompts))
    assert any(result.count for result in alone)
    assert [result.to_dict() for result in together] == [result.to_dict() for result in alone]
    assert (together[1].class_name, together[1].attribute) == ("car", "big red on a square")


def test_the_image_is_encoded_once_for_all_prompts(untuned, noise):
    calls = []
    with untuned.backend.encoders.backbone.register_forward_hook(lambda *_: calls.append(1)):
        untuned.count_each(noise, ["cat", "car", "dot"], scale=1)
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ("person without a helmet", "--exclude"),
        (" . ", "empty"),
        (None, "needs a prompt"),
        ("red " * 99, "shorten"),
    ],
)
def test_prompts_that_are_refused(untuned, noise, prompt, message):
    with pytest.raises(PromptError, match=message):
        untuned.count(noise, prompt)


@pytest.mark.parametrize("size", [(1, 1), (900, 3)])
def test_any_shape_of_picture(untuned, size):
    result = untuned.count(Image.new("RGB", size), "cat", scale=1, threshold=0.01)
    assert result.count and (result.points <= size).all()


def test_compact_tells_helmets_from_bare_heads(compact, shared):
    figures = countlens.evaluate(shared / "hardhat", compact).figures
    assert list(figures["by"]["prompt"]) == HELMETS
    assert all(found["f1"] > 0.75 for found in figures["by"]["prompt"].values())


def test_compact_finds_nobody_in_noise_and_needs_no_network(compact, noise, monkeypatch, capfd):
    def refuse(*_):
        raise AssertionError("a cached model must not open a connection")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    assert [result.count for result in countlens.load("compact").count_each(noise, HELMETS)] == [
        0,
        0,
    ]
    assert capfd.readouterr() == ("", "")


def test_captions_in_a_batch_count_as_they_do_alone(untuned, noise, monkeypatch):
    prompts = ["cat", "a person riding a big red bicycle", "red car"]
    alone = untuned.count_each(noise, prompts, threshold=0.01, scale=1)
    monkeypatch.setattr(untuned.backend, "captions_at_once", 2)  # as on CUDA
    batched = untuned.count_each(noise, prompts, threshold=0.01, scale=1)
    for one, other in zip(alone, batched, strict=True):
        assert one.count == other.count > 0
        np.testing.assert_allclose(one.scores, other.scores, atol=1e-3)


def test_half_precision_is_refused_on_a_cpu_without_it(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    with pytest.raises(countlens.UsageError, match="no half precision"):
        countlens.load("crowd", "cpu+half")


@pytest.mark.skipif(not has_fast_bfloat16(torch.device("cpu")), reason="this CPU has no bfloat16")
def test_half_precision_changes_scores_only_a_little(compact, scene):
    full, half = (
        counter.count(scene.picture, "person without a mask", threshold=0.05).scores[:3]
        for counter in (compact, countlens.load("compact", "cpu+half"))
    )
    assert 0 < np.abs(full - half).max() < 0.1
