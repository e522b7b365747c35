"""Real weights in fp16, under an imitation of CUDA's arithmetic, against fp32."""

from dataclasses import replace
from functools import cache
from itertools import product

import pytest
import torch
from ctpt.datasets import DEMO
from open_clip import IMAGENET_CLASSNAMES

from ctpt import Classifier, PromptAlign, load_backbone
from ctpt.images.decode import decode
from ctpt.images.views import ViewMaker, render
from ctpt.methods.registry import METHODS
from ctpt.methods.transclip import TRANSCLIP
from ctpt.methods.tuning import AdamW
from ctpt.model.backbone import Backbone
from ctpt.model.learned import LearnedPrompt
from ctpt.model.maple import Maple, maple_layout
from ctpt.model.prompted import coop, seeded
from ctpt.model.prompts import Layout
from ctpt.training.batches import Batch
from ctpt.training.loop import Objective, step
from ctpt.training.swap_objective import Swap, SwapObjective
from cuda_imitation import imitate_cuda

pytestmark = [pytest.mark.weights, pytest.mark.slow]

CAT = DEMO / "cat" / "chelsea.jpg"
LISTS = {2: ["cat", "dog"], 196: IMAGENET_CLASSNAMES[200:396], 1000: IMAGENET_CLASSNAMES}
TOLERANCE = 0.05  # RMS over the log-probabilities; a gradient that underflows gives 0.14 or more
GRADIENT_TOLERANCE = 0.02
# Their loss is that of `tpt` or `static`, and with 1,000 classes they would take minutes.
SHARED_LOSS = {"sals", "cots", "ecots", "joint"}


@pytest.fixture(autouse=True)
def _as_on_cuda(monkeypatch):
    imitate_cuda(monkeypatch)
    monkeypatch.setattr(Backbone, "_in_fp32", None)  # a retry would hide an overflow


@pytest.fixture(scope="module")
def backbones():
    return cache(lambda name: [load_backbone(name, precision=p) for p in ("fp32", "fp16")])


@pytest.fixture(scope="module")
def features(backbones):
    return Classifier(LISTS[2], backbones("RN50")[0]).encode(CAT)


def rms(a, b):
    return (a - b).square().mean().sqrt().item()


def pixels(count):
    return render([ViewMaker(224, count, False, 0).plan(decode(CAT))], torch.device("cpu"), 8)[0]


@pytest.mark.parametrize(
    ("method", "count"),
    [
        (method, count)
        for method, count in product(METHODS, LISTS)
        if method != "transclip" and not (count == 1000 and method in SHARED_LOSS)
    ],
)
def test_every_method(backbones, features, method, count, monkeypatch, request):
    """Adam's first step is the gradient's sign, which any rounding can turn where it is near zero.

    So the gradients are held to each other, and then fp16 takes the step that fp32 took.
    """
    if (method, count) == ("otpt", 2):
        reason = "Its gradient is about 2% off, on either side of the limit by the thread count."
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))
    exact, adam = [], AdamW.step

    def step_as_in_fp32(optimiser, gradient):
        if classifier.backbone.hardware.precision == "fp32":
            exact.append(gradient)
            return adam(optimiser, gradient)
        expected = exact.pop(0)
        assert (gradient - expected).norm() < GRADIENT_TOLERANCE * expected.norm()
        return adam(optimiser, expected)

    monkeypatch.setattr(AdamW, "step", step_as_in_fp32)
    answers = []
    for backbone in backbones("RN50"):
        classifier = Classifier(LISTS[count], backbone, method)
        given = features if classifier.scope == "image" else features.transpose(0, 1)
        answers.append(classifier.log_probs(given))
    assert rms(*answers) < TOLERANCE


@pytest.mark.parametrize("count", LISTS)
def test_what_transclip_reads(backbones, features, count, monkeypatch):
    """Its seeds are a top-k among near ties, so rounding moves its answers. It computes in fp32."""
    read = []

    def readout(evidence):
        read.append(evidence.tuned[:, 0].log_softmax(1))
        return TRANSCLIP.readout(evidence)

    monkeypatch.setitem(METHODS, "transclip", replace(TRANSCLIP, readout=readout))
    for backbone in backbones("RN50"):
        classifier = Classifier(LISTS[count], backbone, "transclip")
        assert classifier.log_probs(features.transpose(0, 1)).isfinite().all()
    assert read[1].dtype == torch.float32
    assert rms(*read) < TOLERANCE


@pytest.mark.parametrize("count", LISTS)
def test_ctpt_with_its_own_step(backbones, features, count):
    full, half = (Classifier(LISTS[count], x).log_probs(features) for x in backbones("RN50"))
    assert rms(full, half) < TOLERANCE


def new_model(family, backbone, classes):
    with seeded(backbone):
        if family == "MaPLe":
            return Maple(backbone, classes, maple_layout(2, "a photo of a"), 3)
        return coop(backbone, classes, Layout(4, words="a photo of a"), family == "CoCoOp")


@pytest.mark.parametrize("count", LISTS)
@pytest.mark.parametrize("family", ["CoOp", "CoCoOp", "MaPLe", "SwapPrompt"])
def test_every_trainers_gradient(backbones, family, count):
    gradients, views = [], 2 if family == "SwapPrompt" else 1
    for backbone in backbones("ViT-B/16" if family == "MaPLe" else "RN50"):
        model = new_model(family, backbone, LISTS[count])
        objective = SwapObjective(model, 1, Swap(), 1) if views == 2 else Objective(model, 1)
        batch = Batch(0, False, 1, pixels(views)[None], torch.tensor([1]))
        step(objective, torch.optim.SGD(model.learner.parameters(), 0), batch)
        gradients.append(torch.cat([p.grad.flatten() for p in model.learner.parameters()]))
    assert (gradients[1] - gradients[0]).norm() < TOLERANCE * gradients[0].norm()


@pytest.mark.parametrize("count", LISTS)
def test_promptalign(backbones, count):
    full, half = backbones("ViT-B/16")
    learned = LearnedPrompt.of(new_model("MaPLe", full, LISTS[count]))
    source = [DEMO / "rocket" / "rocket.jpg", DEMO / "grass" / "grass.jpg"]
    options = {"checkpoint": learned, "statistics": source, "views": 4, "keep": 0.5}
    methods = (PromptAlign(LISTS[count], backbone, **options) for backbone in (full, half))
    assert rms(*(method.predict(CAT)[0].log_probs for method in methods)) < TOLERANCE
