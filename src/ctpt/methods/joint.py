"""Our method for a set: the prompt, the neighbours and the class means answer together.

Set methods usually lose calibration because each image ends up as evidence for its own label. Here
an image is left out of the means, sizes and votes that judge it, a distant mean can only count a
little against a class, and the prompt's bias is removed only as far as the set looks balanced.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ctpt import Evidence, Method
from ctpt.methods.class_bias import bias_step, imbalance, tally
from ctpt.methods.losses import negative_atfd
from ctpt.methods.neighbours import nearest, neighbour_sum
from ctpt.methods.settings import FOUR_PROMPTS

ROUNDS = 4
NEIGHBOURS = 12
ANCHORS = 4096  # Neighbours are sought among this many images at most, so time is linear in N.
RIDGE = 3.0  # added to the covariance before whitening, in units of its mean eigenvalue
COPY_DISTANCE = 1e-3  # Features this close differ only by rounding.
COPY_VARIANCE = 0.02  # A set with less variance than this is close to copies of one image.
_ROWS = 1024  # images scored at once, which bounds the temporaries

type State = dict[str, Tensor]


class Constants(NamedTuple):
    """Fitted on Caltech101, CIFAR-100, EuroSAT, ImageNet and Pets, with RN50 and ViT-B/16."""

    prompt: float = 1.4  # the weight of the prompt's logits, for an image with no close neighbour
    votes: float = 0.8  # of the neighbours' votes
    means: float = 1.05  # of the distances to the class means
    sizes: float = 1.3  # of the classes' log sizes
    edge_cosine: float = 0.42  # the whitened cosine at which an edge has half its weight
    edge_slope: float = 5.5
    edge_weight: float = 1.1
    precision: float = 22.0  # of a class around its mean, in whitened space
    sharpening: float = 1.15  # of the assignments that give the means and votes
    softening: float = 0.5  # of the probabilities that measure the bias
    penalty: float = 0.045  # on the bias, in a large set that looks balanced
    penalty_sparse: float = 0.08  # more, for each class per image
    penalty_skewed: float = 0.35  # more, for the square of the imbalance under the prompt alone
    cooling: float = 0.15  # how fast confidence falls with the imbalance that remains
    half_trust: float = 0.9  # the mean number of classmates at which set and prompt count equally


FITTED = Constants()


class Graph(NamedTuple):
    indices: Tensor  # [N, K]
    cosines: Tensor  # [N, K]
    plausibility: Tensor  # [N, K], from 0 to 1: how far the prompt lets the two share a class
    classmates: Tensor  # [N], the expected number of other images in each image's class


def joint(evidence: Evidence) -> Tensor:
    features, positions = _distinct(evidence.views[:, 0])
    prompt = evidence.scale * features @ evidence.classes[0].T  # [N, C]
    state = evidence.state
    state.update(_whitening(features))
    points = _whiten(features, state)
    graph = _graph(points, prompt.softmax(1))
    logits, fitted = _solve(prompt, points, graph, FITTED)
    state.update(fitted, trust=_trust(features, graph, FITTED))
    state["scale"] = _matching_scale(prompt, points, logits, state, FITTED)
    return prompt.lerp_(logits, state["trust"])[positions]


def recall(evidence: Evidence) -> Tensor:
    """Answer new images from the class means, sizes and bias. They have no neighbours."""
    state, prompt = evidence.state, evidence.tuned[:, 0]
    logits = _without_votes(prompt, _whiten(evidence.views[:, 0], state), state, FITTED)
    return prompt.lerp(state["scale"] * logits, state["trust"])


def _solve(prompt: Tensor, points: Tensor, graph: Graph, c: Constants) -> tuple[Tensor, State]:
    """The logits [N, C] of the set, and what `recall` needs."""
    count, classes = prompt.shape
    closeness = torch.sigmoid(c.edge_slope * (graph.cosines - c.edge_cosine))
    edges = c.edge_weight * closeness * graph.plausibility  # [N, K]
    # Close neighbours have much the same logits, so their votes partly replace the prompt's.
    weights = c.prompt * (1 + edges.sum(1, keepdim=True)).rsqrt()  # [N, 1]
    skew = imbalance(tally(prompt.split(_ROWS)))
    logits, assignments = weights * prompt, torch.empty_like(prompt)
    penalty = c.penalty + c.penalty_sparse * classes / count + c.penalty_skewed * skew.square()
    bias, skew = _debias(logits, prompt.new_zeros(classes), penalty, c.softening, steps=4)
    for _ in range(ROUNDS):
        for rows in _blocks(count):
            assignments[rows] = (c.sharpening * (logits[rows] + bias)).softmax(1)
        state = {"sums": assignments.T @ points, "sizes": assignments.sum(0)}  # [C, D], [C]
        for rows in _blocks(count):
            votes = neighbour_sum(assignments, graph.indices[rows], 2 * edges[rows]).log1p()
            scores = _class_scores(points[rows], assignments[rows], state, c)
            logits[rows] = weights[rows] * prompt[rows] + c.votes * votes + scores
        bias, skew = _debias(logits, bias, penalty, c.softening, steps=2)
    state |= {"bias": bias, "prompt_weight": weights.mean()}
    return logits.add_(bias).mul_(torch.exp(-c.cooling * skew)), state


def _debias(
    logits: Tensor, bias: Tensor, penalty: Tensor, softening: float, steps: int
) -> tuple[Tensor, Tensor]:
    """A better bias [C], and the imbalance. What a small bias cannot remove is taken as real."""
    for _ in range(steps):
        seen = tally(softening * (block + bias) for block in logits.split(_ROWS))
        skew = imbalance(seen)
        bias = bias_step(seen, softening * bias, penalty + skew) / softening
    return bias, skew


def _class_scores(points: Tensor, own: Tensor | float, state: State, c: Constants) -> Tensor:
    """Scores [B, C] from the classes' means and sizes, leaving out each point's `own` share."""
    dots = points @ state["sums"].T - own  # The points have length 1.
    norms = state["sums"].square().sum(1) - own * (2 * dots + own)
    # One more image, at the centre, shrinks the mean of a small class.
    sizes = (state["sizes"] - own).clamp(min=0) + 1
    gaussian = c.precision * (dots - norms / (2 * sizes)) / sizes
    # The logarithm gives heavy tails: the means come from guessed labels, and may be wrong.
    return c.sizes * sizes.log() - c.means * (gaussian.amax(1, keepdim=True) - gaussian).log1p()


def _without_votes(
    prompt: Tensor, points: Tensor, state: State, c: Constants, own: Tensor | float = 0.0
) -> Tensor:
    return state["prompt_weight"] * prompt + _class_scores(points, own, state, c) + state["bias"]


def _matching_scale(
    prompt: Tensor, points: Tensor, logits: Tensor, state: State, c: Constants
) -> Tensor:
    """The factor that makes up for the missing votes in `recall`, judged on a sample of the set."""
    rows = _evenly_spaced(points, _ROWS)
    own, target = (c.sharpening * logits[rows]).softmax(1), logits[rows].softmax(1)
    plain = _without_votes(prompt[rows], points[rows], state, c, own)
    scales = torch.logspace(-1, 1, 17, base=2, device=points.device)
    losses = torch.stack([F.cross_entropy(scale * plain, target) for scale in scales])
    return scales[losses.argmin()]


def _distinct(features: Tensor) -> tuple[Tensor, Tensor]:
    """The features without copies, sorted, and the row of each image [N].

    Copies would vouch for each other. Sorting makes ties and anchors independent of the order.
    """
    rows, positions = features.unique(dim=0, return_inverse=True)
    new = F.pad(rows.diff(dim=0).norm(dim=1) > COPY_DISTANCE, (1, 0), value=True)
    return rows[new], (new.cumsum(0) - 1)[positions]


def _trust(features: Tensor, graph: Graph, c: Constants) -> Tensor:
    """The set's share of the answer. It is 0 if no image has a classmate, or all are alike."""
    classmates, variance = graph.classmates.mean(), features.var(0, correction=0).sum()
    return classmates / (classmates + c.half_trust) * (1 - torch.exp(-variance / COPY_VARIANCE))


def _whitening(features: Tensor) -> State:
    """The mean, and a matrix [D, D] that damps the few directions which dominate the cosines."""
    count, dimension = features.shape
    centre = features.mean(0)
    centred = F.normalize(features - centre, dim=1)
    identity = torch.eye(dimension, device=features.device)
    factor = torch.linalg.cholesky(centred.T @ centred * (dimension / count) + RIDGE * identity)
    whitener = torch.linalg.solve_triangular(factor, identity, upper=False).T
    return {"centre": centre, "whitener": whitener.contiguous()}


def _whiten(features: Tensor, state: State) -> Tensor:
    return F.normalize((features - state["centre"]) @ state["whitener"], dim=1)


def _graph(points: Tensor, probs: Tensor) -> Graph:
    """Each image's nearest anchors, given the prompt's probabilities [N, C]."""
    anchors = _evenly_spaced(points, ANCHORS)
    cosines, found = nearest(points, points[anchors], NEIGHBOURS + 1)
    indices, roots = anchors[found], probs.sqrt()
    sizes = probs.sum(0)
    others = indices != torch.arange(len(points), device=points.device)[:, None]
    overlap = torch.cat(
        [
            (roots[indices[rows]] * roots[rows, None]).sum(2)
            for rows in _blocks(len(probs), _ROWS // 8)
        ]
    )
    classmates = torch.cat([(block * (sizes - block)).sum(1) for block in probs.split(_ROWS)])
    # The r-th neighbour is unlikely to share a class that has fewer than r other anchors.
    room = classmates[:, None] * len(anchors) / len(points)
    ranks = others.cumsum(1).clamp(min=1)
    return Graph(indices, cosines, others * overlap * room / (room + ranks), classmates)


def _blocks(count: int, size: int = _ROWS) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]


def _evenly_spaced(rows: Tensor, limit: int) -> Tensor:
    """The indices of all the rows, or of `limit` of them."""
    count = min(len(rows), limit)
    return torch.arange(count, device=rows.device) * len(rows) // count


JOINT = Method(
    readout=joint,
    recall=recall,
    scope="set",
    tunes="once",
    regulariser=negative_atfd,
    lam=50,
    reads_views=False,
    prompt=FOUR_PROMPTS,
)
