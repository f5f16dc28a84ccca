"""Train W2-Net with a matcher and a loss of your own, without editing the package.

python examples/own_matcher.py DATA OUT
"""

import sys

import torch
from scipy.optimize import linear_sum_assignment

import countlens
from countlens.models.w2net.loss import PointLoss


def nearest_matcher(scores, points, targets):
    """Each of `targets.points` (N, 2) takes the nearest of `points` (Q, 2), whatever its score."""
    queries, matched = linear_sum_assignment(torch.cdist(points, targets.points))
    return torch.as_tensor(queries), torch.as_tensor(matched)


def loss_with_count(output, text, targets, match):
    """The usual terms, and one that pulls each caption's sum of scores to its true count."""
    terms = PointLoss(dense=1, box=0.5, classification=0.5, every_layer=True)(
        output, text, targets, match
    )
    soft_counts = output.layers[-1].logits[:, :, 0].sigmoid().sum(1)
    true_counts = soft_counts.new_tensor([len(truth.points) for truth in targets])
    return terms | {"count": 0.01 * (soft_counts - true_counts).abs().sum()}


def main(data, out, **options):
    return countlens.train(data, out, matcher=nearest_matcher, loss=loss_with_count, **options)


if __name__ == "__main__":
    print(main(*sys.argv[1:3], minutes=5).training["validation"])
