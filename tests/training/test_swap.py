import json
import math
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from ctpt import Classifier, SwapPrompt
from ctpt.model.checkpoint import Checkpoint
from ctpt.training.loop import step
from ctpt.training.pseudo_labels import PseudoLabels
from ctpt.training.swap_objective import Swap, SwapObjective
from literal_coop import LiteralCoOp
from support import CLASSES, read_predictions, save_picture
from support_training import log_probs, new_model, normalised, random_batch, train_args

ONLINE = ["TRAINER.CTPT.SWAP.ONLINE_BATCH", 5]


@pytest.fixture
def run(cli, root, weights):
    def run(out, config, *more):
        cli(*train_args(root, weights, "SwapPrompt", out, *more, config=config))
        paths = [record["path"] for record in read_predictions(Path(out))]
        return dict(zip(paths, log_probs(out).tolist(), strict=True))

    return run


@pytest.mark.parametrize(("views", "alpha", "lam"), [(2, 0.7, 3), (2, 0, 0), (1, 0, 0)])
def test_steps_follow_the_formula(vit, views, alpha, lam):
    model = new_model("CoOp", vit)
    objective = SwapObjective(model, lam, Swap(16, views, alpha, 0.5, 0.6, 0, 0.4), 1)
    optimiser = torch.optim.SGD(model.learner.parameters(), 0.01)
    oracle = LiteralCoOp(vit, CLASSES, model.learner.ctx.detach())
    online, target = oracle.context, oracle.context.detach().clone()
    for seed in range(3):
        batch = random_batch(seed, views=views)
        features = [oracle.image_features(normalised(view)) for view in batch.views.unbind(1)]
        text = oracle.text_features(online)
        log_p = [oracle.logits(x, text).log_softmax(-1) for x in features]
        q = [(oracle.logits(x, oracle.text_features(target)) / 0.4).softmax(-1) for x in features]
        swap = -(q[-1] * log_p[0] + q[0] * log_p[-1]).sum(-1).mean()
        pseudo = sum(torch.nn.functional.nll_loss(x, batch.labels) for x in log_p)
        loss = alpha * swap + 0.5 * pseudo - lam * (text - text.mean(0)).norm(dim=-1).mean()
        online.data -= 0.01 * torch.autograd.grad(loss, online)[0]
        target = 0.6 * target + 0.4 * online.data
        assert step(objective, optimiser, batch)[0].item() == pytest.approx(loss.item(), abs=1e-4)
    assert_close(model.learner.ctx, online, atol=1e-5, rtol=0)
    assert_close(objective.target[0], target, atol=1e-5, rtol=0)


@pytest.mark.parametrize(("top_k", "share"), [(3, 1), (16, 0.5)])
def test_the_selection_is_zero_shots_most_confident_of_each_class(vit, tmp_path, top_k, share):
    paths = [str(save_picture(tmp_path / f"{i}.png", i)) for i in range(20)]
    answers = dict(zip(paths, Classifier(CLASSES, vit, "zeroshot").predict(paths), strict=True))
    expected = set()
    for label in Counter(answer.index for answer in answers.values()):
        members = [path for path in paths if answers[path].index == label]
        members.sort(key=lambda path: -answers[path].confidence)
        expected |= {(p, label) for p in members[: min(top_k, math.ceil(share * len(members)))]}
    (tmp_path / "broken.png").write_text("no image")
    paths.append(str(tmp_path / "broken.png"))
    swap = Swap(top_k=top_k, top_share=share)
    labels = PseudoLabels(Classifier(CLASSES, vit, "zeroshot"), paths, swap, 0, False)
    assert [set(selection) for selection in labels.selections()] == [expected]
    assert len(expected) < 20
    assert len(labels.unreadable) == 1


@pytest.mark.parametrize(
    ("count", "images", "online", "size"),
    [(160, 8100, 0, 1280), (100, 300, 0, 300), (2000, 9000, 0, 2000), (9, 900, 64, 9)],
)
def test_offline_a_small_selection_is_repeated_to_fill_an_epoch(count, images, online, size):
    epochs = Swap(online_batch=online).epochs([list(range(count))], 3, images)
    assert [(len(epoch), len(set(epoch))) for epoch in epochs] == [(size, count)] * 3


def test_a_run_of_the_first_release_keeps_its_identity():
    assert Swap(temperature=1, epoch_size=0, top_share=1).describe() == {
        **{"top_k": 16, "views": 2, "swap_weight": 1.0, "pseudo_weight": 1.0},
        **{"decay": 0.99, "online_batch": 0},
    }


@pytest.mark.parametrize("config", ["vit_b16", "vit_b16_upl", "vit_b16_upl_aug", "vit_b16_online"])
def test_no_label_and_no_order_of_the_test_set_reaches_the_prompt(run, root, config):
    more = ONLINE if "online" in config else []
    expected = run("true", config, *more)
    path = root / "eurosat" / "split_zhou_EuroSAT.json"
    content = json.loads(path.read_text())
    content["test"] = [[image, 0, CLASSES[0]] for image, _, _ in reversed(content["test"])]
    path.write_text(json.dumps(content))
    for image, _, _ in content["train"] + content["val"]:
        (root / "eurosat" / "2750" / image).unlink()
    false = run("false", config, *more)
    assert {record["label"] for record in read_predictions(Path("false"))} == {0}
    assert Checkpoint.read("false").digest == Checkpoint.read("true").digest
    np.testing.assert_allclose([false[p] for p in expected], list(expected.values()), atol=1e-5)


def test_online_an_answer_depends_only_on_earlier_arrivals(run, weights):
    before = run("before", "vit_b16_online", *ONLINE)
    plain = Classifier(CLASSES, weights, "zeroshot").predict(before)
    pairs = zip(before.items(), plain, strict=True)
    first = [path for (path, row), answer in pairs if np.allclose(row, answer.log_probs, atol=1e-4)]
    assert len(first) == 5  # the first round meets the untrained prompt
    for seed, path in enumerate(sorted(before.keys() - first)):
        save_picture(Path(path), 100 + seed)
    after = run("after", "vit_b16_online", *ONLINE)
    assert [path for path in before if np.allclose(before[path], after[path], atol=1e-5)] == first
    histories = [Checkpoint.read(out).extras["objective"]["history"] for out in ("before", "after")]
    same = [torch.equal(a, b) for a, b in zip(*histories, strict=True)]
    assert same == [True, True, False, False]


def test_offline_every_answer_comes_from_the_saved_prompt(run):
    trained = run("out", "vit_b16")
    again = run("again", "vit_b16", "--eval-only", "--model-dir", "out")
    np.testing.assert_allclose(list(again.values()), list(trained.values()), atol=1e-4)


def test_python_learns_what_the_trainer_learns(run, vit):
    trained = run("out", "vit_b16")
    classifier = SwapPrompt(CLASSES, vit, epochs=3, batch_size=7, dataset="EuroSAT").adapt(
        sorted(trained)
    )
    answers = [answer.log_probs for answer in classifier.predict(list(trained))]
    np.testing.assert_allclose(answers, list(trained.values()), atol=1e-4)
