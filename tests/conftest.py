import csv
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

import countlens
from countlens.cli import main
from countlens.scenes import draw_crowd

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

SHARED = Path(__file__).parents[2] / "shared" / "data"
WORDS = """a the person people red blue green car cat dot square wearing without not with helmet
mask big in on riding bicycle walking parked black king s ##s ##ing ,"""


@pytest.fixture(scope="session", autouse=True)
def private_feature_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COUNTLENS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the real samples are not beside this checkout")
    return SHARED


@pytest.fixture(scope="session")
def crowd():
    return countlens.load("crowd")


@pytest.fixture(scope="session")
def compact():
    try:
        return countlens.load("compact", device="cpu")
    except countlens.ModelError as error:
        if "cannot download" not in str(error):
            raise
        pytest.skip("the frozen parts of compact cannot be downloaded here")


@pytest.fixture(scope="session")
def scene():
    return draw_crowd(60, (512, 384), seed=1)


@pytest.fixture
def photo(scene, tmp_path):
    scene.picture.save(tmp_path / "square.png")
    return tmp_path / "square.png"


@pytest.fixture
def noise():
    return np.random.default_rng(0).integers(0, 256, (150, 203, 3), dtype=np.uint8)


@pytest.fixture
def run(capsys):
    """Runs the command line, and gives its exit status, standard output and standard error."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def vocabulary_file(tmp_path_factory):
    """A few words, with the special tokens where BERT has them."""
    tokens = [f"[unused{n}]" for n in range(1100)]
    fixed = {
        0: "[PAD]",
        100: "[UNK]",
        101: "[CLS]",
        102: "[SEP]",
        103: "[MASK]",
        1012: ".",
        1029: "?",
    }
    for number, token in (fixed | dict(enumerate(WORDS.split(), 200))).items():
        tokens[number] = token
    path = tmp_path_factory.mktemp("vocabulary") / "vocab.txt"
    path.write_text("\n".join(tokens) + "\n")
    return path


def tiny_bert():
    from transformers import BertConfig

    return BertConfig(
        vocab_size=1100,
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=64,
    )


@pytest.fixture(scope="session")
def save_grounding_dino(tmp_path_factory, vocabulary_file):
    from random_checkpoint import random_model
    from transformers import GroundingDinoConfig, SwinConfig

    def save(**changes):
        swin = SwinConfig(
            embed_dim=8, depths=[1, 2, 1, 1], num_heads=[1, 1, 2, 2], out_indices=[2, 3, 4]
        )
        sizes = {
            **{"d_model": 64, "num_queries": 30, "max_text_len": 24, "init_std": 0.1},
            **{"encoder_layers": 2, "encoder_ffn_dim": 96, "encoder_attention_heads": 4},
            **{"decoder_layers": 3, "decoder_ffn_dim": 80, "decoder_attention_heads": 2},
        }
        config = GroundingDinoConfig(
            backbone_config=swin, text_config=tiny_bert(), **sizes | changes
        )
        folder = tmp_path_factory.mktemp("grounding-dino")
        random_model(config).save_pretrained(folder)
        (folder / "vocab.txt").write_bytes(vocabulary_file.read_bytes())
        return folder

    return save


@pytest.fixture(scope="session")
def grounding_dino(save_grounding_dino):
    return save_grounding_dino()


@pytest.fixture(scope="session")
def untuned(grounding_dino):
    return countlens.load(grounding_dino, device="cpu")


@pytest.fixture(scope="session")
def tiny_point_recipe(tmp_path_factory, vocabulary_file):
    """`compact`'s recipe on small, random frozen parts."""
    import torch
    from transformers import BertModel, Dinov2Config, Dinov2Model

    from countlens.training.recipe import read_recipe

    folder = tmp_path_factory.mktemp("frozen")
    torch.manual_seed(0)
    vision = Dinov2Config(
        hidden_size=48, num_hidden_layers=1, num_attention_heads=2, image_size=112
    )
    Dinov2Model(vision).save_pretrained(folder / "vision")
    BertModel(tiny_bert()).save_pretrained(folder / "text")
    (folder / "text" / "vocab.txt").write_bytes(vocabulary_file.read_bytes())
    architecture = {
        "image_backbone": {"name": str(folder / "vision"), "sha256": None},
        "text_encoder": {"name": str(folder / "text"), "sha256": None},
        **{"backbone_layers": [1], "image_channels": [48], "text_channels": 32, "width": 64},
        **{"levels": 2, "encoder_layers": 1, "decoder_layers": 2},
        **{"encoder_hidden": 64, "decoder_hidden": 64},
    }
    changes = {
        "architecture": architecture,
        "precision": "32",
        "validations": 1,
        "settings": {"side": 112},
        "optimiser": {"steps": 3, "batch": 2, "rate": 3e-3, "warm_up_steps": 5},
        "points": {"any_phrase": False, "feature_dropout": 0.0, "crops": [], "box_size": None},
    }
    return read_recipe("w2net-small", changes)


@pytest.fixture(scope="session")
def tiny_density_recipe():
    from countlens.training.recipe import read_recipe

    changes = {
        "precision": "32",
        "validations": 2,
        "architecture": {"width": 32},
        "optimiser": {"steps": 4, "batch": 2, "warm_up_steps": 5, "backbone_rate": 1.5e-3},
        "density": {"crop": 64, "backbone_weights": None, "zoom": [1, 1], "blur": 0},
        "settings": {"resize": "native"},
        "data": [],
    }
    return read_recipe("crowd", changes)


@pytest.fixture(scope="session")
def dots(tmp_path_factory):
    """Forty pictures of red and blue squares, as `named/` and `plain/` labels."""
    root, random, rows = tmp_path_factory.mktemp("dots"), np.random.default_rng(0), []
    for folder in ("named", "plain"):
        (root / folder).mkdir()
    for number in range(40):
        pixels = random.integers(110, 140, (112, 112, 3), dtype=np.uint8)
        for cell in random.permutation(16)[: random.integers(2, 12)]:
            x, y = 28 * (cell % 4) + 7, 28 * (cell // 4) + 7
            red = random.random() < 0.5
            pixels[y - 6 : y + 6, x - 6 : x + 6] = (250, 20, 20) if red else (20, 20, 250)
            rows.append((f"{number}.png", x, y, 12, 12, "red dot" if red else "blue dot"))
        for folder in ("named", "plain"):
            Image.fromarray(pixels).save(root / folder / f"{number}.png")
    header = ("image", "x", "y", "width", "height", "label")
    for folder, columns in (("named", 6), ("plain", 3)):
        with (root / folder / "points.csv").open("w", newline="") as file:
            csv.writer(file).writerows(row[:columns] for row in [header, *rows])
    return root


@pytest.fixture
def edit_json():
    def edit(path, change):
        content = json.loads(path.read_text())
        change(content)
        path.write_text(json.dumps(content))

    return edit
