import os

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import countlens
from countlens.config import IIAOConfig
from countlens.models.iiao import authors, targets
from countlens.models.iiao.loss import (
    DensityLoss,
    DensityTargets,
    poisson_deviance,
    pooled_count_error,
    rc_loss,
    window_starts,
)
from countlens.models.iiao.network import IIAO, DensityOutput, IIAOModule


@pytest.mark.parametrize(
    ("config", "expected"), [(IIAOConfig(), 16_360_833), (authors.CONFIG, 24_104_065)]
)
def test_parameter_counts(config, expected):
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in IIAO(config).parameters()) == expected


@pytest.mark.parametrize(
    ("side_map", "maps"), [("softmax", 3), ("mean", 3), ("conv", 3), ("none", 0)]
)
def test_maps_are_an_eighth_of_the_picture(side_map, maps):
    network = IIAO(IIAOConfig(backbone="resnet18", width=32, modules=3, side_map=side_map))
    output = network(torch.zeros(2, 48, 80, 3, dtype=torch.uint8))
    assert [m.shape for m in (output.density, *output.side_maps)] == [(2, 6, 10)] * (1 + maps)


def test_the_side_map_is_a_softmax_over_channels_after_the_sigmoid():
    module, features = IIAOModule(IIAOConfig(width=16)), torch.randn(2, 16, 3, 4)
    passed_on, side_map = module(features)
    attention, pyramid = module.attention(features), module.pyramid(features)
    weights = attention.exp() / attention.exp().sum(1, keepdim=True)
    torch.testing.assert_close(side_map, (weights * pyramid).sum(1))
    torch.testing.assert_close(passed_on, attention * pyramid)


def test_rc_loss_by_hand():
    def loss(*errors):
        side_map = torch.zeros(1, 50, 50)
        for cells, value in errors:
            side_map[(0, *cells)] = value
        side_map.requires_grad_()
        value = rc_loss(side_map, torch.zeros(1, 50, 50))
        return value.item(), torch.autograd.grad(value, side_map)[0][0]

    assert loss()[0] == 0 and loss()[1].isfinite().all()
    assert loss(((), 1))[0] == 5832
    assert loss(((0, 0), 2))[0] == 8
    assert loss(((25, 25), -2))[0] == 32
    assert loss(((0, 0), 2), ((0, 1), 1))[0] == 9  # the smaller error is under the threshold
    assert loss(((0, 0), 2))[1][0, 0] == 10  # d/dE of E^2 + E^3 / M, with M fixed at 2


@pytest.mark.parametrize(
    ("length", "starts"), [(50, [0, 23]), (64, [0, 23, 37]), (20, [0]), (27, [0])]
)
def test_windows_cover_the_axis(length, starts):
    assert window_starts(length, 27, 23) == starts


def test_the_papers_total_loss_by_hand():
    ones = torch.ones(2, 50, 50)
    terms = DensityLoss()(DensityOutput(ones, [ones, ones], None), DensityTargets(*[0 * ones] * 3))
    assert {name: term.item() for name, term in terms.items()} == {
        "side": 1.5 * 2 * 5832,
        "squared": 1250,
    }


def test_only_a_crop_without_anyone_pays_for_its_whole_count():
    truth = torch.zeros(2, 4, 4)
    truth[1, 0, 0] = 0.1
    output = DensityOutput(torch.full((2, 4, 4), 0.25), [], None)
    terms = DensityLoss(squared=0, empty=3)(output, DensityTargets(truth, truth, truth))
    assert terms == {"empty": 3 * 4 / 2}


def test_with_evenness_a_crop_of_75_weighs_half_as_much_as_one_of_25():
    def terms(count, evenness):
        truth = torch.full((1, 5, 5), count / 25)
        loss = DensityLoss(squared=0, poisson=1, pooled=1, evenness=evenness)
        found = loss(DensityOutput(2 * truth, [], None), DensityTargets(truth, truth, truth))
        return torch.stack([*found.values()])

    torch.testing.assert_close(terms(25, 1), terms(25, 0))
    torch.testing.assert_close(terms(75, 1), terms(75, 0) / 2)


def test_count_losses_by_hand():
    truth, shifted = torch.zeros(2, 1, 16, 16)
    truth[0, 0, 1] = shifted[0, 0, 2] = 1
    assert poisson_deviance(truth, truth).item() == pytest.approx(0, abs=1e-6)
    assert poisson_deviance(2 * truth, truth).item() == pytest.approx(1 - np.log(2))
    assert pooled_count_error(shifted, truth).item() == pytest.approx(
        2 / 5
    )  # only 2 x 2 blocks see it


def density(points, kernel, size, window=None):
    sizes = targets.kernel_sizes(targets.neighbour_distances(points), kernel)
    return targets.density_maps(
        points, *sizes, size, window or (0, 0, *size), np.ones((1, len(points)))
    )[0]


@given(
    st.lists(st.tuples(st.floats(-20, 150), st.floats(-20, 150)), max_size=30),
    st.tuples(st.integers(1, 130), st.integers(1, 130)),
    st.sampled_from(["fixed", "adaptive"]),
)
def test_a_map_sums_to_its_number_of_points(points, size, kernel):
    points = np.reshape(points + points[:2], (-1, 2))  # with duplicates and strays
    assert density(points, kernel, size).sum() == pytest.approx(len(points), rel=1e-4)


def test_a_window_equals_a_crop_of_the_map_drawn_pixel_by_pixel():
    points = np.random.default_rng(0).integers(0, 70, (12, 2)).astype(float)
    whole, (y, x) = np.zeros((70, 90)), np.mgrid[:70, :90]
    for px, py in points:
        sigma = np.clip(0.3 * np.sort(np.hypot(*(points - (px, py)).T))[1:4].mean(), 1, 32)
        near = np.maximum(abs(x - px), abs(y - py)) <= np.ceil(3 * sigma)
        kernel = near * np.exp(-((x - px) ** 2 + (y - py) ** 2) / (2 * sigma**2))
        whole += kernel / kernel.sum()
    expected = whole[5:45, 13:61].reshape(5, 8, 6, 8).sum((1, 3))
    np.testing.assert_allclose(
        density(points, "adaptive", (90, 70), (13, 5, 48, 40)), expected, atol=1e-6
    )


class Block(nn.Module):
    def __init__(self, inputs, outputs, kernel):
        super().__init__()
        self.conv, self.bn = (
            nn.Conv2d(inputs, outputs, kernel, padding="same"),
            nn.BatchNorm2d(outputs),
        )
        nn.init.kaiming_normal_(self.conv.weight)
        nn.init.uniform_(self.bn.running_var, 1, 2)

    def forward(self, features):
        return self.bn(self.conv(features)).relu()


def authors_blocks():
    """The modules of their checkpoint, by the names in the specification."""
    blocks, inputs = {}, 3
    for stage, (width, depth) in enumerate([(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)], 1):
        for number in range(1, depth + 1):
            blocks[f"vgg.conv{stage}_{number}"], inputs = Block(inputs, width, 3), width
    blocks["dmp.conv"], blocks["dmp.final_conv"] = Block(1024, 512, 1), Block(512, 1, 1)
    for m in "ab":
        blocks[f"dmp.gam_{m}.conv1"], blocks[f"dmp.gam_{m}.conv3"] = (
            Block(512, 32, 1),
            Block(32, 512, 1),
        )
        for branch, (first, second) in enumerate([(3, 1), (3, 3), (3, 5), (5, 5)], 1):
            blocks[f"dmp.fpm_{m}.branch_{branch}.0"] = Block(512, 128, first)
            blocks[f"dmp.fpm_{m}.branch_{branch}.1"] = Block(128, 128, second)
    blocks["dmp.final_conv"].conv.weight.data.abs_()
    return {name: block.eval() for name, block in blocks.items()}


@torch.no_grad()
def test_an_imported_checkpoint_counts_as_its_own_modules_do(tmp_path, noise, run):
    torch.manual_seed(0)
    blocks, pixels = authors_blocks(), noise[:32, :48]
    tensors = {
        f"{name}.{k}": v for name, block in blocks.items() for k, v in block.state_dict().items()
    }
    torch.save({"net": tensors, "epoch": 3}, tmp_path / "Overall-val.pth")
    assert (
        run("models", "import", tmp_path / "Overall-val.pth", "--out", tmp_path / "model")[0] == 0
    )

    x = torch.tensor((pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).float()
    x, seen = x.permute(2, 0, 1)[None], {}
    for name in (name for name in blocks if name.startswith("vgg")):
        pooled = name.endswith("_1") and name != "vgg.conv1_1"
        x = seen[name] = blocks[name](nn.functional.max_pool2d(x, 2) if pooled else x)
    x = nn.functional.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True)
    x = blocks["dmp.conv"](torch.cat([x, seen["vgg.conv4_3"]], 1))
    for m in "ab":
        gate = (
            blocks[f"dmp.gam_{m}.conv3"].conv(blocks[f"dmp.gam_{m}.conv1"].conv(x).relu()).sigmoid()
        )
        branches = (f"dmp.fpm_{m}.branch_{n}" for n in range(1, 5))
        x = gate * torch.cat([blocks[f"{b}.1"](blocks[f"{b}.0"](x)) for b in branches], 1)
    expected = blocks["dmp.final_conv"].conv(x).relu()[0, 0]
    assert expected.sum() > 1
    np.testing.assert_allclose(
        countlens.load(tmp_path / "model").count(pixels).density, expected, rtol=1e-3
    )

    torch.save({"net": tensors | {"dmp.extra.weight": torch.ones(1)}}, tmp_path / "other.pth")
    with pytest.raises(countlens.ModelError, match="unexpected"):
        authors.import_checkpoint(tmp_path / "other.pth", tmp_path / "other")


def test_a_checkpoint_that_would_run_code_is_not_opened(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"net": Payload()}, tmp_path / "bad.pth")
    with pytest.raises(countlens.ModelError, match="more than plain tensors"):
        authors.import_checkpoint(tmp_path / "bad.pth", tmp_path / "model")
    assert not (tmp_path / "ran").exists()
