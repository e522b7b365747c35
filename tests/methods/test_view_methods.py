"""R-TPT, TPS and MTA against their authors' code. It needs CTPT_PEERS."""

from types import SimpleNamespace

import pytest
import torch
from torch.testing import assert_close

import literal
from ctpt import Classifier
from support import CLASSES, peer_definitions, picture


@pytest.fixture(scope="module", params=range(3))
def views(request, vit):
    return Classifier(CLASSES, vit).encode(picture(request.param))[0]


@pytest.fixture(scope="module")
def oracle(vit):
    return literal.LiteralCTPT(vit, CLASSES)


def assert_answer(vit, method, views, logits):
    ours = Classifier(CLASSES, vit, method).log_probs(views[None])[0]
    assert_close(ours, logits.detach().flatten().log_softmax(-1), atol=2e-3, rtol=0)


def test_rtpt(vit, oracle, views):
    theirs = peer_definitions("R-TPT", "rtpt.py")
    context = oracle.initial_context.clone().requires_grad_()

    def model(features):
        return oracle.logits(features, oracle.text_features(context))

    options = SimpleNamespace(tta_steps=1, selection_p=0.1)
    theirs.test_time_tuning(model, views, torch.optim.AdamW([context], 5e-3), None, options)
    # Their code counts on a view's cosine with itself being 1, which rounding often spoils.
    weights = (theirs.get_top_sim((views @ views.T).fill_diagonal_(1)) / 0.01).softmax(-1)
    assert_answer(vit, "rtpt", views, weights @ model(views))


def test_tps(vit, oracle, views):
    theirs, text = (
        peer_definitions("TPS", "run_utils.py"),
        oracle.text_features(oracle.initial_context),
    )
    shifter = peer_definitions("TPS", "model/shifter.py").Shifter(48, num_classes=5, per_label=True)

    def logits():
        return oracle.logits(views, literal.unit(shifter(text.clone())))

    optimiser = torch.optim.AdamW(shifter.parameters(), 5e-3)
    theirs.avg_entropy(theirs.select_confident_samples(logits(), 0.1)[0]).backward()
    optimiser.step()
    assert_answer(vit, "tps", views, logits()[0])


@pytest.mark.filterwarnings("ignore")
def test_mta(vit, oracle, views):
    outputs = views, oracle.text_features(oracle.initial_context), 25
    options = SimpleNamespace(lambda_y=0.2, lambda_q=4)
    logits = peer_definitions("MTA", "mta.py").solve_mta(lambda *_, **__: outputs, None, options)
    assert_answer(vit, "mta", views, logits)


@pytest.mark.parametrize("method", ["rtpt", "mta"])
def test_identical_views_answer_as_one_does(vit, views, method):
    classifier, one = Classifier(CLASSES, vit, method), views[None, :1]
    assert_close(
        classifier.log_probs(one.expand(1, 64, -1)), classifier.log_probs(one), atol=1e-4, rtol=0
    )
