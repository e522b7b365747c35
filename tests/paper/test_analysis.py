"""`ctpt analyze` and `ctpt prompts`, held to `Classifier` and to SciPy."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

import ctpt
from ctpt.cli.analyze import STUDIES
from ctpt.images.encoder import Encoder
from ctpt.methods.templates import openai_templates
from ctpt.paper import trials
from ctpt.paper.plots.hard_prompts import near_best
from ctpt.paper.plots.tradeoffs import on_front
from support import CLASSES, picture, read_results, shared

PROMPTS = ["a photo of a", "art of the {}", "=a $x^$ | {} 猫", "_my {} is here", "itap of a"]


@pytest.fixture
def analyze(cli, root, weights, tmp_path):
    (tmp_path / "prompts.txt").write_text("\n".join(PROMPTS), encoding="utf-8")
    flags = ["--root", root, "--backbone", weights, "--views", 6, "--prompts", "prompts.txt"]
    return lambda *args, **more: cli("analyze", *args, *flags, "--output-dir", "study", **more)


def saved(tmp_path, name):
    return json.loads((tmp_path / "study" / f"{name}.json").read_text())


def expected_atfd(weights, prompt, classes=CLASSES):
    classifier = ctpt.Classifier(classes, weights, "zeroshot", prompt)
    return classifier.predict(picture(0))[0].atfd


def test_all_studies_share_one_pass_and_agree_with_runs(
    analyze, cli, run_args, tmp_path, monkeypatch
):
    # Cached images count too, so that a cache cannot hide a second pass.
    encoded, encode = [], Encoder._encode
    monkeypatch.setattr(Encoder, "_encode", lambda *x: encoded.extend(x[2]) or encode(*x))
    monkeypatch.setattr(trials, "_VALUES_AT_ONCE", 8 * 6 * 48)  # two chunks
    names = [name for name in STUDIES if name != "ranks"]
    analyze(*names, "--datasets", "eurosat", "--lambdas", 7, 0, "--temperature", 2)
    assert len(encoded) == 15
    for name in names:
        assert (tmp_path / "study" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (tmp_path / "study" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        with (tmp_path / "study" / f"{name}.csv").open(encoding="utf-8") as file:
            assert len(list(csv.DictReader(file))) == len(saved(tmp_path, name)["rows"]) > 0

    cases = {
        "zs": (["--trainer", "ZeroShot", "TRAINER.CTPT.PROMPT", PROMPTS[1]], "prompts", 1),
        "tpt": (["--trainer", "TPT"], "lambda", 1),
        "ctpt": (["TRAINER.CTPT.LAMBDA", 7], "lambda", 2),
    }
    for folder, (options, study, place) in cases.items():
        cli(*run_args, *options, "--output-dir", folder)
        row, results = saved(tmp_path, study)["rows"][place], read_results(tmp_path / folder)
        for name in ("n", "accuracy", "ece", "atfd"):
            assert row[name] == pytest.approx(results[name], abs=1e-3)

    log_probs = torch.from_numpy(np.load(tmp_path / "tpt/log_probs.npy"))
    confidence, prediction = (log_probs / 2).softmax(-1).max(-1)
    scaled = 100 * ctpt.ece(confidence, prediction == torch.arange(15) // 3)
    (row,) = saved(tmp_path, "temperature")["rows"]
    assert row["TPT at temperature 2.00"] == pytest.approx(scaled, abs=1e-3)
    assert {row["class"] for row in saved(tmp_path, "tsne-tuned")["rows"]} == set(CLASSES)


def test_pearson_on_a_folder_encodes_centre_crops_only(analyze, root, tmp_path, monkeypatch):
    monkeypatch.setattr("ctpt.paper.plots.hard_prompts.MARGIN", 100)
    shutil.copytree(root / "eurosat/2750", tmp_path / "my $photos^$")
    names = ["--class-names", "a,b,c,d,e"]
    analyze("atfd", "--datasets", "my $photos^$", "--limit", 20, "--cache", *names)
    content = saved(tmp_path, "atfd")
    atfd, ece = ([row[name] for row in content["rows"]] for name in ("atfd", "ece"))
    assert content["summary"][0]["pearson_r"] == pytest.approx(stats.pearsonr(atfd, ece)[0])
    assert [np.load(path).shape for path in tmp_path.glob("default-cache/*/*/*.npy")] == [
        (1, 48)
    ] * 20


def test_a_cached_study_of_lambda_takes_one_gradient_for_an_image(analyze, tmp_path):
    analyze("lambda", "--datasets", "eurosat", "--lambdas", 0, 7, 20, "--cache")
    assert len(list(tmp_path.glob("default-cache/*/*/*.npz"))) == 15 + 1  # and the regulariser's


def test_the_temperature_is_fitted_on_tpt(analyze, tmp_path, monkeypatch):
    fits = []
    monkeypatch.setattr(
        "ctpt.paper.plots.methods.fit_temperature", lambda *x: fits.append(x) or 1.5
    )
    analyze("temperature", "--datasets", "demo", "--fit-on", "eurosat")
    assert [(log_probs.shape, labels.shape) for log_probs, labels in fits] == [((15, 5), (15,))]
    assert saved(tmp_path, "temperature")["settings"]["temperature"] == 1.5


def test_ranks_need_no_images(analyze, root, weights, tmp_path):
    shutil.rmtree(root / "eurosat/2750")
    (tmp_path / "names.txt").write_text("oak\nelm\nash tree\n")
    analyze("ranks", "--datasets", "eurosat", "names.txt")
    lists = (CLASSES, ["oak", "elm", "ash tree"])
    atfd = [[expected_atfd(weights, prompt, names) for prompt in PROMPTS] for names in lists]
    assert saved(tmp_path, "ranks")["summary"][0]["spearman"] == pytest.approx(
        stats.spearmanr(*atfd)[0]
    )


def test_the_set_that_gave_the_temperature_is_marked(analyze, tmp_path, monkeypatch):
    monkeypatch.setattr("ctpt.paper.plots.methods.fit_temperature", lambda *_: 1.5)
    analyze("temperature", "--datasets", "demo", "eurosat", "--fit-on", "eurosat")
    names = [row["dataset"] for row in saved(tmp_path, "temperature")["rows"]]
    assert names == ["Demo", "EuroSAT (fitted on)", "Average"]


def test_an_unreadable_image_is_named_and_passed_over(analyze, root, tmp_path):
    (root / "eurosat/2750/c1/test_0.jpg").write_text("no image")
    assert "test_0.jpg" in analyze("atfd", "--datasets", "eurosat", status=1).err
    assert not (tmp_path / "study/atfd.json").exists()  # a benchmark must be whole
    for i, name in enumerate(CLASSES):
        shutil.copytree(root / f"eurosat/2750/c{i}", Path("mine", name))
    assert "test_0.jpg" in analyze("atfd", "--datasets", "mine", status=1).err
    assert saved(tmp_path, "atfd")["rows"][0]["n"] == 44


def test_a_missing_extra_is_named_at_the_start(analyze, monkeypatch):
    monkeypatch.setattr("ctpt.cli.analyze.find_spec", lambda _: None)
    assert "[studies]" in analyze("tsne", "--datasets", "eurosat", status=1).err


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["ranks"], "needs two"),
        (["temperature"], "--fit-on"),
        (["lambda", "--lambdas", "-1"], "--lambdas"),
        (["lambda", "--limit", "0"], "--limit"),
        (["lambda", "--prompt", "{}"], "no words to tune"),
        (["lambda", "--datasets", "cars"], "ctpt data get"),
    ],
)
def test_bad_input_is_refused_before_any_image(analyze, monkeypatch, args, message):
    monkeypatch.delattr(Encoder, "_encode")
    assert message in analyze(*args, "--datasets", "eurosat", status=1).err


def test_prompts_are_ranked_by_atfd(cli, weights):
    args = ["prompts", *PROMPTS, "--classes", ",".join(CLASSES), "--backbone", weights]
    rows = list(csv.DictReader(io.StringIO(cli(*args, "--format", "csv").out)))
    expected = sorted(((expected_atfd(weights, p), p) for p in PROMPTS), reverse=True)
    assert [row["prompt"].removeprefix("'") for row in rows] == [p for _, p in expected]
    assert [float(row["atfd"]) for row in rows] == pytest.approx([value for value, _ in expected])
    assert len(cli(*args, "--top", 2).out.splitlines()) == 4
    assert "--prompts" in cli("prompts", "list.txt", "--classes", "a,b", status=1).err


def test_near_best_counts_points_of_accuracy():
    rows = [{"accuracy": accuracy} for accuracy in (50.1, 47.1, 47.0, 48.5)]
    assert near_best(rows) == [rows[0], rows[1], rows[3]]


def test_the_front_keeps_ties_and_drops_dominated_points():
    accuracy, ece = np.array([(80, 5), (80, 5), (80, 6), (85, 9), (70, 2), (69, 2)]).T
    assert on_front(accuracy, ece).tolist() == [True, True, False, True, True, False]


def test_the_templates_hold_those_of_the_appendix():
    lines = shared("papers", "c-tpt.txt").read_text(encoding="utf-8").splitlines()
    printed = next(line for line in lines if line.startswith("a drawing of the {class}"))
    appendix = {f"{prompt}.".replace("{class}", "{}") for prompt in printed.split(", ")}
    assert set(openai_templates()) ^ appendix == {
        f"{a} {{}} in a video game." for a in ("a", "the")
    }


def test_a_study_neither_replaces_another_nor_joins_the_data(cli, root, weights, monkeypatch):
    Path("prompts.txt").write_text("a photo of a\nsome\n")
    flags = [
        "prompts",
        "--root",
        root,
        "--backbone",
        weights,
        "--prompts",
        Path("prompts.txt").resolve(),
    ]
    for options in (["eurosat"], ["eurosat", "--limit", 5], ["demo"]):
        cli("analyze", *flags, "--datasets", *options)
    assert len(list(Path("output/analysis").glob("*/prompts.json"))) == 3
    monkeypatch.chdir(root / "eurosat" / "2750")
    assert "would become a class" in cli("analyze", *flags, "--datasets", ".", status=1).err
