"""No old result passes as a new one, and no score on training images as a held-out one."""

import csv
import functools
import io
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from ctpt import Method
from ctpt.experiments.code_digest import code_digest
from ctpt.methods.registry import METHODS
from ctpt.model.checkpoint import Checkpoint
from support import python, read_results, save_picture
from support_training import log_probs, train_args

OUT = Path("out")

SOURCE = """
import functools, torch, helpers
POWER, TABLE, KIND = 2, torch.ones(1), torch.float

class Term(torch.nn.Module):
    weight = 3
    def forward(self, x):
        return self.weight * self.twice(x).to(KIND)
    @staticmethod
    def twice(x):
        return x + x

@functools.cache
def cached():
    return 4

def spread(x, floor=5):
    return (x ** POWER).clamp(min=floor) * TABLE * cached() + helpers.offset() + len({"a", "b"})

def make(bias):
    return lambda x, gain: Term()(spread(x)) * gain + bias

regulariser = functools.partial(make(6), gain=7)
"""


def digest_of(source, monkeypatch, helper="def offset(): return 8"):
    helpers, names = type(sys)("helpers"), {"__name__": "mine"}
    exec(helper, vars(helpers))
    monkeypatch.setitem(sys.modules, "helpers", helpers)
    exec(source, names)
    return code_digest(names["regulariser"])


@pytest.mark.parametrize(
    "edit", [*"234567", "ones", "clamp", "** POWER", "+ bias", "x + x", "float"]
)
def test_any_edit_that_a_method_can_reach_changes_its_hash(edit, monkeypatch):
    other = {"ones": "zeros", "clamp": "clip", "** POWER": "* POWER", "+ bias": "- bias"}
    other |= {"x + x": "x * x", "float": "half"}
    edited = SOURCE.replace(edit, other.get(edit, "9"))
    assert digest_of(edited, monkeypatch) != digest_of(SOURCE, monkeypatch)


def test_other_modules_count_but_comments_and_processes_do_not(monkeypatch):
    expected = digest_of(SOURCE, monkeypatch)
    assert digest_of(SOURCE, monkeypatch, "def offset(): return 9") != expected
    assert digest_of(f"# A comment.\nUNUSED = 1\n{SOURCE}", monkeypatch) == expected
    Path("helpers.py").write_text("def offset(): return 8")
    program = (
        f"{SOURCE}\nfrom ctpt.experiments.code_digest import *\nprint(code_digest(regulariser))"
    )
    assert python("-c", program, PYTHONHASHSEED=1).stdout.strip() == expected


@pytest.mark.parametrize(
    "source",
    [
        "class regulariser:\n  weight: float = 3",
        "import dataclasses\n@dataclasses.dataclass\nclass regulariser:\n  weight: float = 3",
        "def regulariser():\n  class Term:\n    weight = 3",
    ],
)
@pytest.mark.parametrize("lines", [1, 300])
def test_the_line_of_a_class_does_not_count(source, lines, monkeypatch):
    monkeypatch.setitem(sys.modules, "mine", type(sys)("mine"))
    expected = digest_of(source, monkeypatch)
    assert digest_of("\n" * lines + source, monkeypatch) == expected
    assert digest_of(source.replace("3", "4"), monkeypatch) != expected


@pytest.mark.parametrize(
    ("statement", "call"),
    [
        ("import later.part as part", "part.offset()"),
        ("import later.part", "later.part.offset()"),
        ("from later import part", "part.offset()"),
        ("from later.part import offset", "offset()"),
    ],
)
def test_a_lazy_import_counts_as_a_plain_one(statement, call, monkeypatch):
    source = f"{statement}\ndef regulariser(): return {call}"
    Path("later").mkdir()
    Path("later/part.py").write_text("def offset(): return 8")
    monkeypatch.syspath_prepend(Path.cwd())
    lazy, plain = digest_of(f"lazy {source}", monkeypatch), digest_of(source, monkeypatch)
    del sys.modules["later"], sys.modules["later.part"]
    assert lazy == plain


@pytest.mark.parametrize("module", ["absent", "broken"])
def test_a_lazy_import_that_is_never_needed_may_fail(module, monkeypatch):
    Path("broken.py").write_text("raise OSError('no libGL')")
    monkeypatch.syspath_prepend(Path.cwd())
    source = f"lazy import {module}\ndef regulariser(plot=False): return plot and {module}.plot(2)"
    assert digest_of(source, monkeypatch) != digest_of(source.replace("2", "3"), monkeypatch)


@pytest.mark.parametrize(
    "member",
    [
        "functools.cached_property(lambda self: 2)",
        "functools.singledispatchmethod(lambda self, x: 2)",
        "functools.partialmethod(lambda self, x: x, 2)",
        "t'power {2}'",
    ],
)
def test_an_edit_inside_a_wrapper_counts(member, monkeypatch):
    source = f"import functools\nclass regulariser:\n  member = {member}"
    assert digest_of(source, monkeypatch) != digest_of(source.replace("2", "3"), monkeypatch)


def report(cli, *folders):
    return list(csv.DictReader(io.StringIO(cli("report", *folders, "--format", "csv").out)))


def test_an_edited_method_is_refused_and_never_averaged(cli, run_args, monkeypatch):
    def run(power, *more, **options):
        method = Method(readout=lambda evidence: power * evidence.tuned[:, 0])
        monkeypatch.setitem(METHODS, "mine", method)
        return cli(*run_args, "TRAINER.CTPT.METHOD", "mine", *more, **options)

    run(1)
    before = read_results(OUT)["ece"]
    run(1)
    assert "the method's code has changed" in run(2, status=1).err
    run(2, "--seed", 1, "--output-dir", "one")
    assert [row["seeds"] for row in report(cli, "out", "one")] == ["1", "1"]
    (OUT / "notes.txt").write_text("mine")
    run(2, "--overwrite")
    assert read_results(OUT)["ece"] != before
    assert (OUT / "notes.txt").exists()
    assert [row["seeds"] for row in report(cli, "out", "one")] == ["2"]


@pytest.fixture
def args(root, weights):
    return functools.partial(train_args, root, weights)


@pytest.mark.parametrize(
    ("trainer", "split", "message"),
    [
        ("CoOpCTPT", "train", "the training images have changed"),
        ("CoOpCTPT", "val", "the validation images have changed"),
        ("SwapPrompt", "test", "was learned from have changed"),
    ],
)
def test_training_is_refused_on_other_pixels(cli, args, root, trainer, split, message):
    more = ["TEST.NO_TEST", True, "TEST.FINAL_MODEL", "best_val" if split == "val" else "last_step"]
    cli(*args(trainer, "out", *more))
    before = Checkpoint.read("out").digest
    for seed, path in enumerate(sorted(root.glob(f"eurosat/2750/*/{split}_*"))):
        save_picture(path, 900 + seed)
    assert message in cli(*args(trainer, "out", *more), status=1).err
    (OUT / "settings.json").rename("kept.json")
    assert message in cli(*args(trainer, "out", *more), status=1).err  # the checkpoint knows too
    assert Checkpoint.read("out").digest == before
    assert "Resuming" not in cli(*args(trainer, "out", *more, "--overwrite")).out


def test_overwrite_never_deletes_the_checkpoint_in_use(cli, args):
    cli(*args("CoOpCTPT", "out"))
    expected, again = log_probs("out"), args("CoOpCTPT", "out", "--model-dir", "out", "--overwrite")
    assert "would delete" in cli(*again, status=1).err
    cli(*again, "--eval-only")
    np.testing.assert_array_equal(log_probs("out"), expected)
    assert Checkpoint.read("out").extras["epoch"] == 3


def test_scores_on_labels_that_were_used_are_marked(cli, args, run_args):
    cli(*args("CoOpCTPT", "held", "DATASET.NUM_SHOTS", 1))
    cli(*run_args, "--model-dir", "held", "TEST.SPLIT", "train")
    assert [read_results(Path(x))["seen_in"] for x in ("held", "out")] == [{}, {"training": 5}]
    assert "§" not in cli("report", "held").out
    assert "§ Not held out" in cli("report", "out").out
    assert [row["held_out"] for row in report(cli, "out")] == ["False"]


def test_a_first_release_checkpoint_on_its_training_images_is_marked(cli, args, run_args):
    cli(*args("CoOpCTPT", "old"))
    as_first_release(Path("old"), unfinished=False)
    cli(*run_args, "--model-dir", "old", "TEST.SPLIT", "train")
    assert read_results(OUT)["seen_in"] == {"training": 20}


def test_a_temperature_on_its_own_run_is_marked(cli, run_args, monkeypatch):
    monkeypatch.setattr("ctpt.experiments.scaling.fit_temperature", lambda *_: 2.0)
    cli(*run_args)
    cli(*run_args, "TEST.SPLIT", "val", "--output-dir", "val")
    cli("temperature", "out", "out", "val")
    marks = [read_results(Path(f"{run},temperature"))["seen_in"] for run in ("out", "val")]
    assert marks == [{"temperature": 15}, {}]


def as_first_release(folder, unfinished=True):
    """Take away what that release did not record."""
    content = json.loads((folder / "settings.json").read_text())
    added = ("code", "train_files")
    settings = {key: value for key, value in content["settings"].items() if key not in added}
    old = {"format": 1, "settings": settings, "classes": content["classes"]}
    (folder / "settings.json").write_text(json.dumps(old))
    for path in folder.glob("*/model.pth.tar*"):
        saved = {k: v for k, v in torch.load(path).items() if k != "fitted_on"}
        torch.save(saved | {"settings": settings}, path)
    if unfinished:
        (folder / "results.json").unlink()
        os.truncate(folder / "predictions.jsonl", 1000)


def test_the_first_releases_runs_resume_where_the_answers_are_the_same(cli, args, run_args):
    cots = [*run_args, "--trainer", "CoTS", "TRAINER.CTPT.VIEWS"]
    for arguments in (args("CoOpCTPT", "out"), [*cots, 21]):
        cli(*arguments)
        expected = log_probs(OUT)
        as_first_release(OUT)
        assert "images are done" in cli(*arguments).out
        np.testing.assert_allclose(log_probs(OUT), expected, atol=1e-4)
        shutil.rmtree(OUT)
    cli(*cots, 20)
    as_first_release(OUT)
    assert "confident_views was 2" in cli(*cots, 20, status=1).err
