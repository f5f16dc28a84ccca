"""`open` beside transformers, on checkpoints with random weights."""

import os
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import BertTokenizer, GroundingDinoForObjectDetection

import countlens
from countlens.config import Phrase
from countlens.models.loading import load_w2net
from countlens.models.w2net.loss import PointLoss
from countlens.models.w2net.matcher import Matcher, PointTargets
from countlens.models.w2net.network import W2Net, with_where_to_see

CPU = torch.device("cpu")
PROMPTS = ["cat", "big red car parked on the green square", "red cat. blue car", "people riding"]


def ours(network, encoders, pixels, prompts):
    text = encoders.encode_text([encoders.captioner(Phrase(text=prompt)) for prompt in prompts])
    return network(network.neck(encoders.encode_image(pixels)), text), text


@torch.no_grad()
def theirs(folder, pixels, prompt):
    model = GroundingDinoForObjectDetection.from_pretrained(folder).eval()
    tokens = BertTokenizer.from_pretrained(folder)(prompt + ".", return_tensors="pt")
    image = (pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    output = model(torch.tensor(image).float().permute(2, 0, 1)[None], **tokens)
    return output.logits[0, :, : tokens.input_ids.shape[1]], output.pred_boxes[0]


@pytest.mark.parametrize(
    "changes",
    [{}, {"decoder_bbox_embed_share": False, "num_feature_levels": 5, "encoder_n_points": 3}],
)
@torch.no_grad()
def test_logits_and_boxes_equal_transformers_for_prompts_of_unequal_length(
    save_grounding_dino, changes
):
    folder = save_grounding_dino(**changes)
    # Wide enough for more than one chunk of tokens, and for anchors that are too near the edge.
    pixels = np.random.default_rng(0).integers(0, 256, (141, 531, 3), dtype=np.uint8)
    _, network, encoders = load_w2net(str(folder), CPU)
    together = ours(network, encoders, pixels, PROMPTS)[0].layers[-1]
    for row, prompt in enumerate(PROMPTS):
        logits, boxes = theirs(folder, pixels, prompt)
        assert logits.std() > 0.1
        torch.testing.assert_close(
            together.logits[row, :, : logits.shape[1]], logits, atol=1e-3, rtol=0
        )
        torch.testing.assert_close(together.boxes[row], boxes, atol=1e-3, rtol=0)


def test_the_counter_counts_what_transformers_scores(grounding_dino, untuned, noise):
    logits, boxes = theirs(grounding_dino, noise, "red car")
    scores = logits.sigmoid()[:, 1:3].amax(1)
    threshold = float(scores.sort().values[14:16].mean())
    result = untuned.count(
        noise, "Red car.", protocol="grounding-dino", scale=1, threshold=threshold
    )
    order = scores.argsort(descending=True)[:15]
    assert result.count == 15
    np.testing.assert_allclose(result.scores, scores[order], atol=1e-4)
    np.testing.assert_allclose(result.points, boxes[order, :2].numpy() * (203, 150), atol=0.1)


def test_a_second_stream_changes_nothing_until_it_learns_and_then_gets_gradients(
    grounding_dino, noise
):
    info, plain, encoders = load_w2net(str(grounding_dino), CPU)
    dual = W2Net(info.architecture.replace(where_to_see=True))
    dual.load_state_dict(with_where_to_see(plain.state_dict(), dual))
    before, after = (ours(n, encoders, noise, ["red car"])[0].layers[-1] for n in (plain, dual))
    torch.testing.assert_close(after, before, atol=1e-5, rtol=0)

    truth = PointTargets(torch.rand(3, 2), torch.full((3, 2), torch.nan), torch.rand(2, 2))
    optimiser = torch.optim.SGD(dual.parameters(), 0.01)
    for _ in range(2):
        optimiser.zero_grad()
        sum(
            PointLoss()(*ours(dual, encoders, noise, ["red car"]), [truth], Matcher()).values()
        ).backward()
        optimiser.step()
    for parameter in (dual.w2s_queries, dual.decoder.w2s_box_head.layers[-1].weight):
        assert parameter.grad.abs().sum() > 0
    assert dual.decoder.layers[-1].w2s_exchange[1].layers[-1].weight.grad is None


def test_the_second_stream_adds_the_parameters_of_the_specification():
    from countlens.config import W2NetConfig

    with torch.device("meta"):
        networks = [W2Net(W2NetConfig(where_to_see=dual)) for dual in (False, True)]
    plain, dual = (sum(p.numel() for p in network.parameters()) for network in networks)
    assert round((dual - plain) / 1e6, 2) == 8.07


def test_changing_one_phrase_leaves_the_text_features_of_another(untuned):
    encoders = untuned.backend.encoders
    first, second = (
        encoders.encode_text([encoders.captioner(Phrase(text="red car"), after=[other])]).features[
            0
        ]
        for other in ("blue cat", "green dot")
    )
    torch.testing.assert_close(first[:4], second[:4])
    assert not torch.allclose(first[4:6], second[4:6])


@pytest.mark.parametrize("fault", ["missing", "unexpected", "cut short"])
def test_a_checkpoint_that_is_not_whole_is_refused(grounding_dino, tmp_path, fault):
    weights = shutil.copytree(grounding_dino, tmp_path / "model") / "model.safetensors"
    tensors = load_file(grounding_dino / "model.safetensors")
    if fault == "missing":
        del tensors["model.enc_output.weight"]
    tensors |= {"model.extra": torch.zeros(1)} if fault == "unexpected" else {}
    save_file(tensors, weights, {"format": "pt"})
    if fault == "cut short":
        weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(
        countlens.ModelError, match="cannot be loaded" if fault == "cut short" else fault
    ):
        countlens.load(weights.parent)


@pytest.mark.skipif("COUNTLENS_CATS" not in os.environ, reason="needs the real weights and photo")
def test_the_real_weights_find_the_two_cats_of_coco_39769():
    result = countlens.load("open").count(
        os.environ["COUNTLENS_CATS"], "a cat", protocol="grounding-dino"
    )
    np.testing.assert_allclose(result.scores, [0.4526, 0.4082], atol=2e-3)
    corners = [*(result.points[0] - result.sizes[0] / 2), *(result.points[0] + result.sizes[0] / 2)]
    np.testing.assert_allclose(corners, [344.8, 23.2, 637.4, 373.8], atol=1)
