"""A full disk, a damaged file or a large input ends in an answer, or in one clear line."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from ctpt import Classifier
from support import CLASSES, picture, python, read_results, save_picture
from support_inputs import deny_listing
from support_training import log_probs, train_args

OUT = Path("out")


@pytest.mark.slow
def test_a_full_disk_names_the_checkpoint(root, weights):
    program = """
import resource, sys, ctpt.cli, ctpt.experiments.setup
resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))
sys.exit(ctpt.cli.main(sys.argv[1:]))
"""
    done = python("-B", "-c", program, *train_args(root, weights, "CoOpCTPT", "out"), check=False)
    assert done.stderr.endswith("Cannot write out/prompt_learner/model.pth.tar-1: File too large\n")
    assert (done.returncode, os.listdir(OUT / "prompt_learner")) == (1, [])


@pytest.mark.parametrize(
    "key", ["index", "path", "label", "prediction", "confidence", "atfd", "image_hash", "format"]
)
def test_a_damaged_key_is_named_or_answered_again(cli, run_args, key):
    cli(*run_args, "--trainer", "ZeroShot")
    expected, path = log_probs(OUT), OUT / "predictions.jsonl"
    lines = path.read_text().splitlines(keepends=True)
    lines[6] = lines[6].replace(f'"{key}"', '"x"')
    path.write_text("".join(lines))
    assert "incomplete" in cli(*run_args, "--trainer", "ZeroShot", status=1).err
    assert "incomplete" in cli("temperature", OUT, status=1).err
    (OUT / "results.json").unlink()
    assert "6 of 15 images are done" in cli(*run_args, "--trainer", "ZeroShot").out
    np.testing.assert_allclose(log_probs(OUT), expected, atol=1e-4)


@pytest.mark.parametrize("content", ["", "[]"])
def test_an_empty_cache_json_loses_no_features(cli, vit, content):
    Classifier(CLASSES, vit, views=2, cache=True).encode(picture(0))
    (path,) = Path("default-cache").glob("*/cache.json")
    path.write_text(content)
    assert "Holding the features of 1 images" in cli("cache").out
    Classifier(CLASSES, vit, views=2, cache=True).encode([picture(0), picture(1)])
    assert "loaded model" in cli("cache").out


@pytest.mark.parametrize("fault", ["full", "no folder"])
def test_a_cache_that_takes_nothing_does_not_stop_prediction(vit, fault, monkeypatch, capsys):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "save", full) if fault == "full" else Path("here").touch()
    images = [picture(0), picture(1)]
    ours, plain = (
        Classifier(CLASSES, vit, views=2, cache=x).encode(images) for x in ("here", False)
    )
    assert ours.equal(plain)
    assert capsys.readouterr().err.count("No more features are cached") == 1


@pytest.mark.parametrize("fault", ["image", "folder"])
def test_training_names_what_it_cannot_read_and_passes_over_it(
    cli, root, weights, fault, monkeypatch
):
    for label, name in enumerate(CLASSES):
        shutil.copytree(root / f"eurosat/2750/c{label}", Path("mine", name))
    arguments = ["--dataset", "mine", "TEST.FINAL_MODEL", "best_val"]
    cli(*train_args(root, weights, "CoOpCTPT", "clean", *arguments))
    if fault == "image":
        Path("mine/cat/locked.jpg").write_text("no image")
    else:
        Path("mine/cat/locked").mkdir()
        scandir = os.scandir

        def refusing(path="."):
            if str(path).endswith("locked"):
                raise PermissionError(13, "Permission denied", str(path))
            return scandir(path)

        monkeypatch.setattr(os, "scandir", refusing)
    output = cli(*train_args(root, weights, "CoOpCTPT", "out", *arguments), status=1)
    assert "mine/cat/locked" in output.out
    assert read_results(OUT)["settings"]["train_images"] == 45
    np.testing.assert_array_equal(log_probs(OUT), log_probs("clean"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "classes", "views"), [("otpt", 20000, 8), ("atpt", 20000, 8), ("mta", 2, 4096)]
)
def test_the_stated_limits_fit_in_four_gigabytes(method, classes, views):
    program = f"""
import re, clip, ctpt, PIL.Image
model = clip.model.CLIP(64, 224, 1, 64, 32, 77, 49408, 64, 1, 2)
names = [f"kind {{i}}" for i in range({classes})]
ctpt.Classifier(names, model, "{method}", views={views}).predict(PIL.Image.radial_gradient("L"))
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    assert int(python("-c", program).stdout) * 1024 < 4e9


def test_many_views_are_encoded_in_parts_with_the_same_features(vit, monkeypatch):
    expected = Classifier(CLASSES, vit, views=12).encode([picture(0), picture(1)])
    monkeypatch.setattr("ctpt.images.encoder._CROPS_AT_ONCE", 4)
    ours = Classifier(CLASSES, vit, views=12).encode([picture(0), picture(1)])
    np.testing.assert_allclose(ours, expected, atol=1e-6)


@pytest.mark.parametrize(
    "command",
    [
        "predict locked/photos --classes a,b",
        "predict a.png --classifier locked/pets.ctpt",
        "predict a.png --classes a,b --backbone locked/model",
        "predict a.png --classes a,b --backbone {weights} --checkpoint locked/coop",
        "run --dataset locked/photos",
        "run --dataset eurosat --root locked/data --backbone {weights}",
        "run --dataset demo --import locked/mine.py",
        "data check eurosat --root locked",
        "report locked/runs",
        "cache clear --dir locked/cache",
    ],
)
def test_a_path_without_permission_is_not_called_missing(cli, weights, command, monkeypatch):
    """File modes stop nothing for root, so `stat` itself refuses."""
    save_picture(Path("a.png"), 0)
    Path("locked").mkdir()
    stat = os.stat

    def refusing(path, **options):
        if "locked/" in str(path):
            raise PermissionError(13, "Permission denied", str(path))
        return stat(path, **options)

    monkeypatch.setattr(os, "stat", refusing)
    assert "Permission denied" in cli(*command.format(weights=weights).split(), status=1).err


@pytest.mark.parametrize("action", ["show", "clear"])
def test_a_locked_cache_is_not_called_empty(cli, vit, action, monkeypatch):
    expected = Classifier(CLASSES, vit, views=4, cache="cache").encode(picture(0))
    deny_listing(monkeypatch, "cache")
    assert "Permission denied" in cli("cache", action, "--dir", "cache", status=1).err
    assert Classifier(CLASSES, vit, views=4, cache="cache").encode(picture(0)).equal(expected)


def test_a_report_names_the_folder_that_it_cannot_list(cli, run_args, monkeypatch):
    cli(*run_args, "--output-dir", "runs/open")
    shutil.copytree("runs/open", "runs/locked")
    deny_listing(monkeypatch, "runs/locked")
    assert "cannot list runs/locked: Permission denied" in "".join(cli("report", "runs"))
