"""`ctpt report`, its tables and pictures, and the uncertainty of ECE."""

import csv
import io
import math
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from matplotlib.text import Text

from ctpt import ece
from ctpt.benchmarks import FINE_GRAINED
from ctpt.calibration.uncertainty import ece_floor, ece_interval
from ctpt.experiments.folder import RunFolder
from ctpt.figures import literal, panels, save_figure
from ctpt.methods.registry import resolve
from ctpt.paper.published import figures
from ctpt.tables import render
from support import save_picture


def write_run(name, accuracy=50.0, dataset="Caltech101", trainer="CTPT", seed=1, **changes):
    """A finished run without predictions."""
    settings = {"trainer": trainer, "split": "test", "dataset": dataset, "limit": None}
    settings |= {"images": 100, "images_hash": "i", "classes_hash": "c", "backbone": "RN50"}
    settings |= asdict(resolve(trainer, seed=seed, dataset=dataset)) | changes
    Path("output", name).mkdir(parents=True)
    results = {"n": 100, "accuracy": accuracy, "ece": accuracy / 10, "settings": settings}
    RunFolder(Path("output", name)).write_results(results)


@pytest.fixture
def cells(cli):
    return lambda *args: list(csv.DictReader(io.StringIO(cli("report", "--format=csv", *args).out)))


def test_a_row_spans_seeds_and_the_defaults_of_each_data_set(cli, cells):
    scores = {"ImageNet": (60.0, 62.0), "Caltech101": (80.0, 86.0), "ImageNetA": (22.0, 23.0)}
    for dataset, accuracies in scores.items():
        for seed, accuracy in enumerate(accuracies):
            write_run(f"{dataset}/{seed}", accuracy, dataset, seed=seed)
    found = cells()
    assert [(c["method"], c["dataset"]) for c in found] == [
        ("RN50 CTPT", d) for d in (*scores, "Average")
    ]
    assert [float(c["accuracy"]) for c in found] == pytest.approx([61, 83, 22.5, 55.5])
    assert float(found[-1]["accuracy_std"]) == pytest.approx(np.std([54, 57], ddof=1))
    assert "83.00 ± 4.24" in cli("report").out
    assert cells("--datasets", "caltech", "A")[-1]["accuracy"] == "52.75"


@pytest.mark.parametrize(
    "change",
    [
        {"lam": 20.0},
        {"prompt": ["art of"]},
        {"weights": "other"},
        {"precision": "bf16"},
        {"limit": 100},
        {"images_hash": "other"},
        {"classes_hash": "other"},
        {"temperature": 1.2},
        {"checkpoint": "abc"},
        {"split": "val"},
        {"method": "unheard_of"},
        {"method": "tpt", "lam": 0.0},
        {"novel": {"nested": 1}},
    ],
    ids=lambda change: next(iter(change)),
)
def test_other_settings_are_never_averaged(cells, change):
    write_run("a", 40.0)
    write_run("b", 60.0, seed=2, **change)
    found = cells()
    assert sorted(cell["accuracy"] for cell in found) == ["40.0", "60.0"]
    assert found[0]["method"] != found[1]["method"]


def test_a_combined_method_has_its_defaults_too(cells):
    for dataset in ("ImageNet", "ImageNetA"):
        write_run(dataset, dataset=dataset, trainer="ctpt+ecots")
    assert [cell["method"] for cell in cells()] == ["RN50 ctpt+ecots"] * 3


def test_sampled_runs_are_marked_and_gaps_get_no_average(cli, cells):
    for seed in (1, 2):
        write_run(f"a{seed}", seed=seed, limit=100, images_hash=str(seed))
    write_run("b", dataset="EuroSAT", trainer="TPT")
    assert [(c["sampled"], c["seeds"]) for c in cells()] == [("False", "1"), ("True", "2")]
    assert "50.00 ± 0.00†" in cli("report").out


def test_what_is_left_out_is_named(cli):
    write_run("a")
    write_run("copy")
    for path in ("output/foreign/results.json", "output/going/predictions.jsonl"):
        Path(path).parent.mkdir()
        Path(path).write_text("[]")
    output = cli("report", "output", "output/a")
    assert [note.split()[2] for note in output.err.splitlines()] == [
        "output/foreign/results.json",
        "output/going",
        "output/copy",
    ]
    assert "±" not in output.out
    assert "no finished run" in cli("report", "output/going", status=1).err
    assert "Did you mean 'ece'" in cli("report", "--metrics", "ecee", status=1).err


def test_published_figures_need_the_papers_settings(cli, cells):
    write_run("a", dataset="Food101")
    write_run("b", dataset="Food101", steps=2)
    write_run("c", dataset="Food101", prompt=["an example of"])
    found = {cell["method"]: cell["ece_published"] for cell in cells("--published")}
    assert found == {
        "RN50 CTPT": "1.86",
        "RN50 CTPT (steps=2)": "",
        "RN50 CTPT (an example of)": "1.9",
    }
    text = cli("report", "--published").out
    assert "74.7‡" in text
    assert "cheesecake" in text
    errors = [figures()["ViT-B/16", "photo", "ctpt", "ece", name] for name in FINE_GRAINED]
    assert np.mean(errors) == pytest.approx(5.13, abs=0.01)  # the paper's own average


def test_names_stay_text(cli, cells, tmp_path):
    name = "=a|b_$x$ 100% & 猫\n"
    write_run("a", dataset=name)
    assert cells()[0]["dataset"] == "'=a|b_$x$ 100% & 猫\\n"
    assert r"=a\|b\_\$x\$ 100% \& 猫\\n" in cli("report", "--format", "markdown").out
    cli("report", "--output", "paper/table.tex")
    latex = (tmp_path / "paper/table.tex").read_text(encoding="utf-8")
    assert r"=a\textbar{}b\_\$x\$ 100\% \& 猫\textbackslash{}n" in latex
    assert "\n{}[1] " in render(["a"], [["007"], ["[1] x"]], "latex")
    assert "007" in render(["a"], [["007"]], "text")


def test_pictures_show_any_name(tmp_path):
    figure, (axes,) = panels(1)
    axes.set_title(literal("$x^$ кот \U0010fffd"))
    save_figure(figure, tmp_path / "v1.5")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["v1.5.pdf", "v1.5.png"]
    assert r"\$x^\$ кот \U0010fffd" in [text.get_text() for text in figure.findobj(Text)]


def test_real_runs_get_intervals_and_diagrams(cli, cells, run_args, tmp_path):
    cli(*run_args)
    (cell,) = cells("out", "--reliability", "both.png")
    assert float(cell["ece_low"]) < float(cell["ece"]) < float(cell["ece_high"])
    assert 0 < float(cell["ece_floor"]) < 100
    for name in ("out/reliability", "both"):
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (tmp_path / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    assert "interval" not in cli("report", "out", "--no-intervals").out


def test_the_floor_is_a_binomials_mean_deviation():
    exact = sum(math.comb(50, k) * 0.8**k * 0.2 ** (50 - k) * abs(k / 50 - 0.8) for k in range(51))
    assert ece_floor([0.8] * 50) == pytest.approx(exact, rel=0.08)  # three standard errors


def test_the_floor_is_the_mean_ece_of_calibrated_answers():
    rng = np.random.default_rng(1)
    confidence = rng.beta(4, 1, 200)
    errors = [ece(confidence, rng.random(200) < confidence) for _ in range(1000)]
    assert ece_floor(confidence) == pytest.approx(np.mean(errors), rel=0.04)
    assert ece_floor(np.tile(confidence, 16)) == pytest.approx(np.mean(errors) / 4, rel=0.1)


def test_intervals_cover_the_ece_of_their_size():
    rng = np.random.default_rng(2)
    sets = [(c, rng.random(300) < c - 0.1) for c in rng.uniform(0.3, 1, (1000, 300))]
    typical = np.mean([ece(*pair) for pair in sets])
    intervals = [ece_interval(*pair) for pair in sets[:60]]
    assert sum(low < typical < high for low, high in intervals) >= 52
    assert np.mean(np.diff(intervals)) == pytest.approx(
        3.92 * np.std([ece(*p) for p in sets]), rel=0.15
    )
    assert ece_interval(*sets[0]) == intervals[0]


def test_other_pictures_under_the_same_names_are_not_averaged(cli, cells, run_args, root):
    for seed in (1, 2):
        save_picture(root / "eurosat/2750/c0/test_0.jpg", seed)
        cli(*run_args, "--trainer", "ZeroShot", "--seed", seed, "--output-dir", f"output/{seed}")
    assert len(cells()) == 2
