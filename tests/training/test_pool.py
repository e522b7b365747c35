"""Training on views that are encoded once."""

from functools import partial

import numpy as np
import pytest

from ctpt.model.backbone import Backbone
from ctpt.model.checkpoint import Checkpoint
from support_training import log_probs, train_args

POOL = "TRAINER.CTPT.POOL"


@pytest.fixture
def args(root, weights):
    return partial(train_args, root, weights)


@pytest.mark.parametrize("trainer", ["CoOpCTPT", "CoCoOpCTPT", "SwapPrompt"])
def test_without_randomness_a_pool_changes_no_step(cli, args, trainer):
    for size in (0, 2):
        cli(*args(trainer, size, POOL, size, "INPUT.NO_TRANSFORM", True))
    np.testing.assert_allclose(log_probs("2"), log_probs("0"), atol=1e-3)


def test_a_pool_is_encoded_once_and_then_comes_from_the_cache(cli, args, monkeypatch):
    counts, encode = [], Backbone.image_features
    monkeypatch.setattr(
        Backbone, "image_features", lambda self, x: counts.append(len(x)) or encode(self, x)
    )
    more = [POOL, 3, "TEST.NO_TEST", True, "TRAINER.CTPT.CACHE", True]
    cli(*args("CoOpCTPT", "first", *more))
    cli(*args("CoOpCTPT", "second", *more))
    assert sum(counts) == 20 * 3
    assert Checkpoint.read("first").digest == Checkpoint.read("second").digest
    cli(*args("CoOpCTPT", "other", *more, "INPUT.RRCROP_SCALE", (0.9, 1.0)))
    assert sum(counts) == 2 * 20 * 3


@pytest.mark.parametrize(
    ("trainer", "cause"), [("MaPLeCTPT", "cannot use"), ("SwapPrompt", "2 views")]
)
def test_a_pool_that_cannot_serve_is_refused(cli, args, trainer, cause):
    assert cause in cli(*args(trainer, "out", POOL, 1), status=1).err
