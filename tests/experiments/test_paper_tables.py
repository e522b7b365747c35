"""Tables for a paper, from runs that `save_run` wrote."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
import torch

from ctpt import CtptError, ece, save_run
from ctpt.calibration.classwise import sce
from ctpt.calibration.selective import aurc
from support import REPO, read_predictions

LABELS = np.arange(100) % 2


@pytest.fixture(autouse=True)
def _no_diagrams(monkeypatch):
    monkeypatch.setattr("ctpt.experiments.finished.save_reliability", lambda *_: None)


@pytest.fixture
def cells(cli):
    return lambda *args: list(csv.DictReader(io.StringIO(cli("report", "--format=csv", *args).out)))


def save(method, hits, confidence=0.8, labels=LABELS, **names):
    """A run that is right on its first `hits` images of 100."""
    names = {"dataset": "X", "backbone": "rn50"} | names
    guesses = np.where(np.arange(100) < hits, labels, 1 - labels)
    log_probs = np.log(np.where(guesses[:, None] == np.arange(2), confidence, 1 - confidence))
    folder = Path("output", "-".join(map(str, [method, *names.values()])))
    return save_run(folder, log_probs, labels, method=method, **names)


def test_a_run_of_the_first_release_gets_any_bins_and_the_new_metrics(cells):
    run = REPO / "tests/formats/run-1"
    log_probs, records = np.load(run / "log_probs.npy"), read_predictions(run)
    labels = np.array([record["label"] for record in records])
    top = (np.exp(log_probs.max(1)), log_probs.argmax(1) == labels)
    (cell,) = cells(run, "--bins", 3, "--metrics", "ece", "sce", "aurc")
    found = [float(cell[metric]) / 100 for metric in ("ece", "sce", "aurc")]
    assert found == pytest.approx([ece(*top, 3), sce(log_probs, labels, 3), aurc(*top)])


def test_the_wide_table_has_the_best_of_each_backbone_in_bold(cli):
    save("A", 70), save("B", 90, 0.6), save("A", 50, backbone="vit_b16")
    flags = ["--decimals", 1, "--rows", "b", "a", "--rename", "B=Ours", "x=Set"]
    lines = cli("report", "--format=markdown", "--layout=wide", *flags).out.splitlines()
    assert [[cell.strip() for cell in lines[i].split("|")[1:-1]] for i in (0, 2, 3, 4)] == [
        ["Method", "Set Acc.", "Set ECE"],
        ["RN50 Ours", "**90.0**", "30.0"],
        ["RN50 A", "70.0", "**10.0**"],
        ["ViT-B/16 A", "50.0", "30.0"],
    ]
    latex = cli("report", "--format=latex", *flags).out
    assert r"\multicolumn{2}{c}{Set}" in latex
    assert (latex.count(r"\textbf"), latex.count(r"\midrule")) == (2, 2)


def test_base_and_new_classes_get_their_harmonic_mean(cells):
    for dataset, base, new in (("X", 90, 60), ("Y", 30, 20)):
        (
            save("A", base, dataset=dataset, subset="base"),
            save("A", new, dataset=dataset, subset="new"),
        )
    found = {cell["dataset"]: float(cell["accuracy"]) for cell in cells("--datasets", "Y", "X")}
    assert list(found)[:4] == ["Y base", "Y new", "Y H", "X base"]
    assert [found[f"{x} H"] for x in ("X", "Y", "Average")] == pytest.approx([72, 24, 48])


def test_rows_are_tested_against_the_chosen_one_on_the_same_images(cli, cells):
    save("A", 70), save("B", 72), save("C", 90), save("D", 90, labels=1 - LABELS)
    found = cells("--against", "a")
    assert [x["accuracy_difference"] and round(float(x["accuracy_difference"])) for x in found] == [
        "",
        2,
        20,
        "",
    ]
    assert float(found[1]["accuracy_p"]) == pytest.approx(0.5, abs=0.02)  # two heads or two tails
    output = cli("report", "--against", "a")
    assert ["72.00*" in output.out, "90.00*" in output.out] == [False, True]
    assert "+20.00, p<0.001" in output.out


def test_a_saved_run_pairs_with_ours_and_shares_its_column(cli, cells, run_args):
    cli(*run_args, "--trainer", "ZeroShot", "--output-dir", "output/ours")
    records, rows = read_predictions(Path("output/ours")), np.load("output/ours/log_probs.npy")
    names = {"method": "Mine", "dataset": "eurosat", "backbone": "tiny"}
    batches = list(torch.from_numpy(rows).split(4))
    save_run("output/mine", batches, [x["label"] for x in records], **names)
    ours, mine = sorted(cells("--against", "zeroshot"), key=lambda x: "Mine" in x["method"])
    assert (mine["dataset"], mine["accuracy"]) == ("EuroSAT", ours["accuracy"])
    assert float(mine["ece"]) == pytest.approx(float(ours["ece"]))
    assert "hash" not in ours["method"] + mine["method"]


def test_options_tell_rows_apart_and_guard_the_folder(cli, cells):
    for rate in (1, 2):
        save("A", 70, options={"lr": rate})
    assert [x["method"] for x in cells()] == ["RN50 A (lr=1)", "RN50 A (lr=2)"]
    assert "Give one of them" in cli("report", "--against", "A", status=1).err
    assert cells("--rename", "A (lr=2)=Ours")[1]["method"] == "RN50 Ours"
    certain = ([[0, -np.inf]], [1])
    assert save_run("run", *certain, method="A", dataset="X")["nll"] == 104
    with pytest.raises(CtptError, match="trainer was 'A'"):
        save_run("run", *certain, method="B", dataset="X")


@pytest.mark.parametrize(
    ("log_probs", "labels", "message"),
    [
        ([[2.0, 1.0]], [0], "log_softmax"),
        ([[np.nan, 0]], [0], "NaN"),
        ([[0, -99]], [2], "from 0 to 1, got 2"),
        ([[0, -99]], ["cat"], "numbers"),
        ([0, -99], [0], r"\[images, classes\]"),
    ],
)
def test_what_is_no_answer_is_not_saved(log_probs, labels, message):
    with pytest.raises(CtptError, match=message):
        save_run("run", log_probs, labels, method="A", dataset="X")
    assert not Path("run").exists()


def test_the_report_says_what_it_cannot_show(cli):
    save("A", 70), save("B", 70, dataset="dtd", backbone="mine"), save("C", 70, dataset="dtd")
    Path("output/fork").mkdir()
    Path("output/fork/log.txt").write_text("=> result\n* accuracy: 50.0%\n")
    notes = cli("report", "--published", "--bins", 15).err
    for reason in ("only a log", "20 bins", "none of its data sets", "only RN50", "this method"):
        assert reason in notes


def test_the_risk_coverage_curve_comes_with_its_numbers(cli):
    save("A", 70)
    cli("report", "--risk-coverage", "risk.png")
    (point,) = csv.DictReader(io.StringIO(Path("risk.curve.csv").read_text()))
    assert (float(point["coverage"]), float(point["risk"])) == pytest.approx((1, 0.3))
    assert Path("risk.png").read_bytes().startswith(b"\x89PNG")
