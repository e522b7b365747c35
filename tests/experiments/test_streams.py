"""Streams and sets are encoded first, and then read in a seeded order."""

import pkgutil
from pathlib import Path

import numpy as np
import pytest

from ctpt import Classifier
from support import CLASSES, REPO, read_predictions, read_results, torchrun
from support_training import log_probs

OUT, WHOLE = Path("out"), Path("whole")
TRAINERS = ["TDA", "Joint"]


@pytest.mark.parametrize("trainer", ["TDA", "OGA", "TransCLIP", "StatA", "Joint"])
def test_a_run_is_one_call_in_a_shuffled_order(cli, run_args, vit, trainer):
    cli(*run_args, "--trainer", trainer)
    records = read_predictions(OUT)
    labels = [record["label"] for record in records]
    assert sorted(labels) != labels
    classifier = Classifier(CLASSES, vit, trainer, dataset="EuroSAT")
    expected = [x.log_probs for x in classifier.predict([record["path"] for record in records])]
    np.testing.assert_allclose(np.load(OUT / "log_probs.npy"), expected, atol=1e-4, rtol=1e-4)
    assert not (OUT / ".features").exists()


@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize(
    "stop", ["ctpt.images.cache.FeatureStore.put", "ctpt.experiments.journal.Appender.append"]
)
def test_a_stop_in_either_phase_changes_no_answer(
    cli, run_args, trainer, stop, encoded, monkeypatch
):
    cli(*run_args, "--trainer", trainer, "--output-dir", WHOLE)
    calls, original = [], pkgutil.resolve_name(stop)

    def stop_at_the_tenth(*args):
        calls.append(1)
        if len(calls) == 10:
            raise KeyboardInterrupt
        return original(*args)

    with monkeypatch.context() as patch:
        patch.setattr(stop, stop_at_the_tenth)
        cli(*run_args, "--trainer", trainer, status=130)
    encoded.clear()
    cli(*run_args, "--trainer", trainer)
    assert len(encoded) == (6 if "put" in stop else 0)
    np.testing.assert_allclose(log_probs(OUT), log_probs(WHOLE), atol=1e-4, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("trainer", TRAINERS)
def test_two_ranks_give_the_answers_of_one(cli, run_args, trainer):
    cli(*run_args, "--trainer", trainer, "--output-dir", WHOLE)
    done = torchrun(2, REPO / "train.py", *run_args[1:], "--trainer", trainer)
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(log_probs(OUT), log_probs(WHOLE), atol=1e-4, rtol=1e-4)


def test_a_repaired_image_joins_the_set_for_every_answer(cli, run_args, root):
    own = ["--dataset", root / "eurosat/2750", "DATASET.CLASS_NAMES", "a,b,c,d,e"]
    arguments, path = (
        [*run_args, *own, "--trainer", "TransCLIP"],
        root / "eurosat/2750/c1/val_0.jpg",
    )
    cli(*arguments, "--output-dir", WHOLE)
    content = path.read_bytes()
    path.write_text("no image")
    assert "val_0.jpg" in cli(*arguments, status=1).out
    assert read_results(OUT)["n"] == 44
    path.write_bytes(content)
    cli(*arguments)
    np.testing.assert_allclose(log_probs(OUT), log_probs(WHOLE), atol=1e-3, rtol=1e-4)
