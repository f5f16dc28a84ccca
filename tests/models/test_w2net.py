import math
from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from peers import plain_attention

from countlens import PromptError
from countlens.config import Phrase
from countlens.data import Objects
from countlens.models.w2net.captions import Captioner
from countlens.models.w2net.deformable import DeformableAttention
from countlens.models.w2net.loss import PointLoss
from countlens.models.w2net.matcher import Matcher, PointTargets
from countlens.models.w2net.network import PointOutput, Prediction
from countlens.models.w2net.text import batch_text
from countlens.training.views import point_targets

REPULSION = {
    "exponential": lambda positive, negative: math.exp(-negative / positive),
    "hinge": lambda positive, negative: max(0, 1 - negative / positive),
    "normalised": lambda positive, negative: positive / (positive + negative),
    "inverse": lambda positive, negative: 1 / (negative + 1e-6),
    "off": lambda positive, negative: 0,
}


def truth(points, negatives=()):
    points, negatives = (
        torch.as_tensor(p, dtype=torch.float).view(-1, 2) for p in (points, negatives)
    )
    return PointTargets(points, torch.full_like(points, torch.nan), negatives)


@pytest.fixture
def captioner(vocabulary_file):
    return Captioner(vocabulary_file, 24)


@given(st.integers(0, 999), st.integers(0, 4), st.integers(0, 3), st.sampled_from(list(REPULSION)))
def test_ssm_agrees_with_trying_every_assignment(seed, positives, negatives, form):
    random = np.random.default_rng(seed)
    scores, points = random.random(5), random.random((5, 2))
    wanted, others = random.random((positives, 2)), random.random((negatives, 2))

    def cost(query, target):
        total = 5 * (1 - scores[query]) + np.abs(points[query] - wanted[target]).sum()
        if negatives:
            nearest = min(math.dist(points[query], other) for other in others)
            total += 0.2 * REPULSION[form](math.dist(points[query], wanted[target]), nearest)
        return total

    least = min(
        sum(map(cost, order, range(positives), strict=True))
        for order in permutations(range(5), positives)
    )
    queries, matched = Matcher(repulsion=form)(
        torch.tensor(scores).float(), torch.tensor(points).float(), truth(wanted, others)
    )
    assert sorted(matched.tolist()) == list(range(positives))
    assert sum(map(cost, queries.tolist(), matched.tolist(), strict=True)) == pytest.approx(
        least, abs=1e-4
    )


def test_repulsion_turns_the_match_away_from_another_subclass():
    scores, points = torch.tensor([0.51, 0.5]), torch.tensor([[0.55, 0.5], [0.45, 0.5]])
    targets = truth([[0.5, 0.5]], [[0.56, 0.5]])
    assert Matcher(repulsion="off")(scores, points, targets)[0].tolist() == [0]
    assert Matcher()(scores, points, targets)[0].tolist() == [1]


def test_an_object_shared_by_two_expressions_is_no_negative():
    objects = {"a": Objects.from_points([[10, 10]]), "b": Objects.from_points([[11, 10], [30, 5]])}
    targets = PointTargets(*point_targets(objects, "a", (100, 50), flipped=True))
    np.testing.assert_allclose(targets.points, [[0.9, 0.2]])
    np.testing.assert_allclose(targets.negatives, [[0.7, 0.1]])


def test_the_papers_loss_by_hand(captioner):
    captions = [captioner(Phrase(text=text)) for text in ("cat", "big red car")]  # 4 and 6 tokens
    text = batch_text(captions, [torch.zeros(len(caption.ids), 8) for caption in captions])
    logits = torch.zeros(2, 3, 6).masked_fill(~text.present[:, None], -math.inf).requires_grad_()
    boxes = torch.tensor([[0.1, 0.1, 0.2, 0.2], [0.5, 0.6, 0.2, 0.2], [0.9, 0.9, 0.2, 0.2]])
    output = PointOutput([Prediction(logits, boxes.expand(2, 3, 4))], None)
    terms = PointLoss()(output, text, [truth([[0.5, 0.5]], [[0.5, 0.65]]), truth([])], Matcher())
    # Every score is one half. Two of the 30 are targets: one query's [CLS] and "cat".
    focal = (2 * 0.25 + 28 * 0.75) * 0.5**2 * math.log(2)
    expected = {"classification": 5 * focal, "location": 0.1, "ambiguous": 1, "contested": 1}
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(expected)
    assert torch.autograd.grad(terms["classification"], logits)[0].isfinite().all()


def test_only_unmatched_duplicates_of_a_labelled_box_are_forgiven(captioner):
    text = batch_text([captioner(Phrase(text="cat"))], [torch.zeros(4, 8)])
    logits = torch.zeros(1, 3, 4, requires_grad=True)
    boxes = torch.tensor([[[0.5, 0.5, 0.2, 0.2], [0.53, 0.5, 0.2, 0.2], [0.62, 0.5, 0.2, 0.2]]])
    labelled = truth([[0.5, 0.5]])._replace(sizes=torch.tensor([[0.2, 0.2]]))
    output = PointOutput([Prediction(logits, boxes)], None)
    PointLoss(forgiven_overlap=0.4)(output, text, [labelled], Matcher())[
        "classification"
    ].backward()
    assert logits.grad[0, :, 1].sign().tolist() == [-1, 0, 1]


@pytest.mark.parametrize("coordinates", [2, 4])
def test_deformable_attention_and_its_gradients_equal_grid_sample(coordinates):
    torch.manual_seed(0)
    shapes, module = [(5, 7), (3, 4), (1, 1)], DeformableAttention(16, 2, 3, 2)
    for parameter in module.parameters():
        parameter.data.normal_(0, 0.6)  # far enough that many points fall outside
    image, queries = (torch.randn(2, n, 16, requires_grad=True) for n in (48, 9))
    references = torch.rand(2, 9, coordinates, requires_grad=True)

    expected = plain_attention(module, queries, references, (image, shapes))
    found = module(queries, references, module.table(image, shapes))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    inputs = (image, queries, references)
    gradients = (
        torch.autograd.grad(output.square().mean(), inputs) for output in (found, expected)
    )
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("phrase", "mask"),
    [
        (Phrase(text="red car", class_name="car", attribute=""), "0 00 00"),
        (Phrase(text="red cars parked", class_name="car", attribute="red"), "0 1001 00"),
        (Phrase(text="people in red", class_name="person"), "0 011 00"),
        (Phrase(text="big red king", class_name="piece", attribute="red"), "0 010 00"),
        (Phrase(text="big red king", class_name="piece", attribute="crimson"), "0 111 00"),
        (Phrase(text="Person riding a bicycle."), "0 0111 00"),
    ],
)
def test_attribute_mask(captioner, phrase, mask):
    assert captioner(phrase).attribute_mask.tolist() == [
        bit == "1" for bit in mask.replace(" ", "")
    ]


def test_among_other_classes_only_the_true_one_is_a_target(captioner):
    caption = captioner(Phrase(text="red car"), before=["cat"], after=["dot"])
    assert np.flatnonzero(caption.targets).tolist() == [3, 4]
    assert caption.blocks == (0, 1, 1, 2, 2, 2, 3, 3, 4)


@pytest.mark.parametrize(
    ("text", "cause"), [("red " * 22, "longer than the 24"), ("猫", "knows no word")]
)
def test_a_prompt_that_the_encoder_cannot_take(captioner, text, cause):
    with pytest.raises(PromptError, match=cause):
        captioner(Phrase(text=text))
