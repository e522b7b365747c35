"""`train.py`, its output folder, and the scripts."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

from ctpt import Classifier, CtptError, ece
from ctpt.experiments.config import build_config, read_options
from ctpt.experiments.data import SOURCES
from ctpt.experiments.setup import CONFIGS, configure
from ctpt.methods.registry import resolve
from ctpt.model.loaders.catalogue import BACKBONES
from support import CLASSES, picture, read_predictions, read_results, save_picture

METRICS = ["ece", "adaptive_ece", "mce", "nll", "brier", "confidence_wrong", "atfd", "accuracy"]


@pytest.mark.parametrize(
    ("arguments", "method"),
    [
        *((["--trainer", name], name.lower()) for name in ("Static", "OTPT", "ATPT", "SaLS")),
        *((["--trainer", name], name.lower()) for name in ("CoTS", "ECoTS", "ZERO")),
        (["TRAINER.CTPT.METHOD", "ctpt+ecots"], "ctpt+ecots"),
    ],
)
def test_each_later_method_is_a_trainer(cli, run_args, vit, arguments, method):
    cli(*run_args, *arguments, "--config-file", "rn50", "DATASET.LIMIT", 1)
    (line,) = read_predictions(Path("out"))
    (expected,) = Classifier(CLASSES, vit, method, views=6).predict(line["path"])
    assert line["confidence"] == pytest.approx(expected.confidence)
    assert read_results(Path("out"))["settings"]["method"] == method


@pytest.mark.parametrize("trainer", ["ZeroShot", "TPT", "CTPT"])
def test_a_run_saves_what_the_classifier_answers(
    cli, run_args, vit, tmp_path, trainer, monkeypatch
):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)  # for the progress bar
    output, out = cli(*run_args, "--trainer", trainer, "--seed", 3), tmp_path / "out"
    lines, results = read_predictions(out), read_results(out)
    expected = Classifier(CLASSES, vit, trainer, views=6, seed=3).predict(x["path"] for x in lines)
    saved = torch.from_numpy(np.load(out / "log_probs.npy"))
    assert_close(saved, torch.stack([prediction.log_probs for prediction in expected]))
    assert [line["prediction"] for line in lines] == [prediction.index for prediction in expected]
    assert all(f"c{line['label']}" in line["path"] for line in lines)

    correct = [line["prediction"] == line["label"] for line in lines]
    assert (results["format"], results["n"], results["engine"]) == (1, 15, "builtin")
    assert results["accuracy"] == pytest.approx(100 * np.mean(correct))
    assert results["ece"] == pytest.approx(
        100 * ece([x["confidence"] for x in lines], correct), 1e-5
    )
    assert results["atfd"] == pytest.approx(np.mean([prediction.atfd for prediction in expected]))
    assert results["settings"]["lam"] == (50 if trainer == "CTPT" else 0)
    log = (out / "log.txt").read_text()
    assert log == output.out
    assert f"\n* ece: {results['ece']:.2f}%\n" in log
    assert all(f"\n* {name}: " in log for name in METRICS)
    assert f"accuracy {np.mean(correct):.1%}, ECE" in output.err
    with Image.open(out / "reliability.png") as diagram:
        assert min(diagram.size) >= 400


def test_options_reach_the_method(cli, run_args, tmp_path):
    options = {"LAMBDA": 20, "LR": "1e-3", "STEPS": 2, "KEEP": 1, "AUGMIX": "false"}
    options["PROMPT"] = "['a photo of a', 'some {} here']"
    pairs = [word for key, value in options.items() for word in (f"TRAINER.CTPT.{key}", value)]
    (tmp_path / "mine.yaml").write_text("TRAINER:\n  CTPT:\n    LAMBDA: 5.0\n")
    cli(*run_args, *pairs, "DATASET.LIMIT", 3, "--config-file", "mine.yaml", "--seed", 0)
    expected = {"lam": 20, "lr": 1e-3, "steps": 2, "keep": 1, "augmix": False, "views": 6}
    expected |= {"prompt": ["a photo of a", "some {} here"], "limit": 3, "images": 3, "seed": 0}
    assert expected.items() <= read_results(tmp_path / "out")["settings"].items()


@pytest.mark.parametrize(
    ("dataset", "lam", "augmix"),
    [
        ("ImageNet", 50, False),
        ("ImageNetA", 20, True),
        ("OxfordPets", 50, True),
        ("Mine", 50, True),
    ],
)
def test_the_papers_settings_follow_the_data_set(dataset, lam, augmix):
    settings = resolve("ctpt", dataset=dataset)
    assert (settings.lam, settings.augmix, settings.lr) == (lam, augmix, 5e-3)
    assert resolve("tpt", dataset=dataset).augmix == augmix


def test_every_shipped_config_loads():
    files = (path for path in CONFIGS.rglob("*.yaml") if path.parent.name != "tables")
    configs = {path: build_config(read_options(path)) for path in files}
    assert {cfg.DATASET.NAME for cfg in configs.values()} == {"", *SOURCES}
    for trainer in ("CTPT", "TPT", "ZeroShot"):
        own = [cfg for path, cfg in configs.items() if path.parent.name == trainer]
        assert {cfg.MODEL.BACKBONE.NAME for cfg in own} == set(BACKBONES)


def test_a_repeated_yaml_key_is_refused(tmp_path):
    (tmp_path / "a.yaml").write_text("TRAINER:\n  CTPT:\n    LAMBDA: 5\nTRAINER:\n  NAME: CTPT\n")
    with pytest.raises(CtptError, match="TRAINER is given twice"):
        read_options(tmp_path / "a.yaml")


def test_yaml_from_windows_reads_as_clean_yaml(tmp_path):
    (tmp_path / "a.yaml").write_bytes(
        "\ufeffDATASET: \r\n\r\n  LIMIT: 5  \r\nTRAINER:\r\n".encode()
    )
    assert read_options(tmp_path / "a.yaml") == {"DATASET.LIMIT": 5}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--trainer", "CTP"], "Did you mean 'CTPT'?"),
        (["--dataset", "eurosats"], "Did you mean 'eurosat'?"),
        (["--dataset", "my/photos"], "No such file or folder: my/photos"),
        (["--backbone", "RN51"], "Did you mean 'RN50'?"),
        (["--config-file", "vit_b17"], "Did you mean 'vit_b16'?"),
        (["--config-file", "mine/rn50.yaml"], "No such file: mine/rn50.yaml"),
        (["LAMBDA", 20], "Did you mean 'TRAINER.CTPT.LAMBDA'?"),
        (["DATASET.LIMT", 20], "Did you mean 'DATASET.LIMIT'?"),
        (["DATASET.LIMIT", "ten"], "DATASET.LIMIT needs a value like -1, got 'ten'"),
        (["SEED", "None"], "SEED needs a value like -1"),
        (["TRAINER.CTPT.PROMPT", "[a photo of a, some]"], "Quote each"),
        (["TRAINER.CTPT.PROMPT", "a {name} here"], "Mark the name's place with {}"),
        (["--config-file", "configs/mine/rn50.yaml"], "No such file: configs/mine/rn50.yaml"),
        (["--config-file", "configs/trainers/CoOp/rn50.yaml"], "No such file"),
        (["MODEL.INIT_WEIGHTS", "absent.pt"], "absent.pt"),
        (["--resume", "elsewhere"], "--output-dir"),
        (["--dataset", "root/eurosat/2750", "--output-dir", "root/eurosat/2750/x"], "a class of"),
        (["--load-epoch", 3], "--model-dir"),
        (["--trainer", "CoOpCTPT", "TRAINER.CTPT.PROMPT", "some"], "CTX_INIT"),
        (["DATASET.LIMIT", 0], "has no images"),
        (["DATASET.LIMIT"], "KEY VALUE pairs"),
        (["DATASET.SUBSAMPLE_CLASSES", "bas"], "Did you mean 'base'?"),
        (["TRAINER.CTPT.LAMBDA", -1], "lambda must be a number of at least 0, got -1"),
        (["TRAINER.CTPT.PROMPT", "long " * 80], "at most 77"),
        (["TRAINER.CTPT.DEVICE", "cuda"], "finds no GPU"),
        (["--eval-only", "--model-dir", "absent"], "absent"),
    ],
)
def test_bad_settings_fail_in_one_line_and_write_nothing(cli, run_args, arguments, message):
    error = cli(*run_args, *arguments, status=1).err
    assert message in error
    assert error.count("\n") == 1
    assert not Path("out").exists()


def test_runs_with_other_options_get_folders_of_their_own(cli, weights):
    for options in ([], ["DATASET.LIMIT", 4], ["--seed", 2]):
        cli("run", "--dataset", "demo", "--trainer", "zeroshot", "--backbone", weights, *options)
    found = {str(path.parent) for path in Path("output").rglob("results.json")}
    runs = ["tiny.safetensors/seed0", "tiny.safetensors,limit=4/seed0", "tiny.safetensors/seed2"]
    assert found == {f"output/demo/ZeroShot/{run}" for run in runs}


def test_a_trainer_without_a_config_file_gets_its_own_recipe():
    options = {"TRAINER.NAME": "CoOpCTPT", "MODEL.BACKBONE.NAME": "RN50"}
    cfg = configure("demo", None, options, "")
    assert cfg == configure("demo", "rn50", options, "")
    other = configure("demo", "rn101", {"TRAINER.NAME": "CoOpCTPT"}, "")
    assert (other.MODEL.BACKBONE.NAME, other.OPTIM.NAME) == ("RN101", "sgd")
    assert (cfg.OPTIM.NAME, cfg.OPTIM.LR) == ("sgd", 0.002)
    assert configure("demo", None, options, "", "runs/a").OUTPUT_DIR.endswith(",from=runs_a/seed0")


def test_shipped_configs_are_found_from_any_folder(cli, run_args, tmp_path):
    files = ["configs/datasets/eurosat.yaml", "configs/trainers/CTPT/rn50.yaml"]
    cli(*run_args, "--dataset-config-file", files[0], "--config-file", files[1], "--eval-only")
    assert read_results(tmp_path / "out")["n"] == 15


def test_the_val_split_and_per_class_results(cli, run_args):
    output = cli(*run_args, "TEST.SPLIT", "val", "TEST.PER_CLASS_RESULT", True).out
    assert all("val_" in line["path"] for line in read_predictions(Path("out")))
    assert "* class: 4 (dog)\ttotal: 2\t" in output


def test_a_users_unreadable_image_is_counted_and_tried_again(cli, run_args, tmp_path):
    paths = [save_picture(tmp_path / "mine" / c / f"{i}.png", i) for c in "ab" for i in range(2)]
    paths[1].write_bytes(b"broken")
    output = cli(*run_args, "--dataset", "mine", status=1)
    assert str(paths[1]) in output.out
    assert "left out of the results: 1" in output.err
    assert read_results(tmp_path / "out")["n"] == 3
    save_picture(paths[1], 1)
    cli(*run_args, "--dataset", "mine")
    assert [line["index"] for line in read_predictions(tmp_path / "out")] == [0, 2, 3, 1]


def test_exif_counts_in_a_users_folder_and_not_in_a_benchmark(cli, run_args, root, vit):
    exif = Image.Exif()
    exif[0x0112] = 3
    path = root / "eurosat" / "2750" / "c0" / "test_0.jpg"
    picture(0).save(path, "PNG", exif=exif)
    cases = [("eurosat", CLASSES, 0), (path.parents[1], list("abcde"), 180)]
    for dataset, classes, angle in cases:
        names = ["DATASET.CLASS_NAMES", "a,b,c,d,e"] if angle else []
        cli(*run_args, "--trainer", "ZeroShot", "--dataset", dataset, "--output-dir", angle, *names)
        (expected,) = Classifier(classes, vit, "zeroshot").predict(picture(0).rotate(angle))
        confidence = read_predictions(Path(str(angle)))[0]["confidence"]
        assert confidence == pytest.approx(expected.confidence, abs=1e-5)
