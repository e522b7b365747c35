"""`ctpt sweep`, on the tiny model."""

import csv
import io
import shutil
from pathlib import Path

import pytest
from safetensors.torch import save_file

from ctpt.experiments.grid import Grid
from ctpt.experiments.setup import CONFIGS
from ctpt.experiments.sweep import Sweep
from ctpt.experiments.variants import Variant
from support import read_results, save_picture, tiny_clip, write_benchmark

TRAINING = ["OPTIM.MAX_EPOCH", 1, "DATASET.NUM_SHOTS", 1, "--train-on", "eurosat"]


@pytest.fixture
def sweep(cli, root, weights, monkeypatch):
    monkeypatch.setattr("ctpt.experiments.finished.save_reliability", lambda *_: None)  # for speed

    def run(table, *args, **more):
        flags = ["--root", root, "--backbones", weights, "--seeds", 1, "--datasets", "eurosat"]
        options = ["TRAINER.CTPT.VIEWS", 4, "DATASET.LIMIT", 5]
        return cli("sweep", table, *options, *flags, *args, **more)

    return run


def report(cli):
    return list(csv.DictReader(io.StringIO(cli("report", "--format", "csv").out)))


@pytest.mark.slow
def test_rows_share_views_and_finished_runs_are_skipped(
    sweep, cli, run_args, tmp_path, encoded, monkeypatch
):
    output = sweep(1, "--datasets", "cars", "eurosat")
    assert output.err.splitlines()[-1].startswith("Missing: stanford_cars. To download 1.96GB")
    assert "6 new, 0 finished" in output.out
    assert sorted(len(plan.crops) for plan in encoded) == [0] * 5 + [3] * 5

    cli(*run_args, "--seed", 1, "TRAINER.CTPT.VIEWS", 4, "DATASET.LIMIT", 5)
    (folder,) = tmp_path.glob("output/table1/eurosat/*/ctpt,*/seed1")
    assert read_results(folder) == read_results(tmp_path / "out")

    (folder / "results.json").unlink()
    assert "1 new, 5 finished" in sweep(1).out
    monkeypatch.delattr("ctpt.experiments.trainers.base.evaluate")
    assert "0 new, 6 finished" in sweep(1).out


def test_a_finished_run_on_other_data_is_not_passed_off(sweep, root):
    sweep(6, "--rows", "clip-example")
    split = root / "eurosat/split_zhou_EuroSAT.json"
    split.write_text(split.read_text().replace('"dog"', '"wolf"'))
    assert "other settings" in sweep(6, "--rows", "clip-example", status=1).err


def test_other_pictures_or_weights_under_the_same_names_are_not_passed_off(sweep, root, weights):
    arguments = [6, "--rows", "clip-example", "--backbones", shutil.copy(weights, "w.safetensors")]
    sweep(*arguments)
    save_file(tiny_clip(seed=1).state_dict(), "w.safetensors")
    assert "weights was" in sweep(*arguments, status=1).err
    shutil.copy(weights, "w.safetensors")
    for path in root.glob("eurosat/2750/*/test*"):
        save_picture(path, seed=999)
    assert "other images" in sweep(*arguments, status=1).err


def test_a_failure_does_not_stop_the_rest(sweep, root, tmp_path):
    write_benchmark(root, "dtd", "images", "DescribableTextures")
    for path in root.glob("dtd/images/c0/test*"):
        path.write_text("no image")
    args = ["--rows", "tpt", "--scratch-cache", "--datasets", "dtd", "eurosat"]
    output = sweep(1, *args, "TRAINER.CTPT.LAMBDA", 3, status=1)
    assert "Failed: output/table1/dtd" in output.err
    assert "1 new" in output.out
    assert not list(tmp_path.rglob("cache.json"))


def test_prompts_trained_for_each_seed_are_averaged(sweep, cli):
    sweep(16, *TRAINING, "--seeds", 1, 2)
    rows = report(cli)
    assert [row["seeds"] for row in rows] == ["2", "2"]
    assert ["lam=0" in rows[0]["method"], "lam=1" in rows[1]["method"]] == [True, True]


def test_tuning_starts_from_trained_or_given_prompts(sweep, cli, tmp_path):
    sweep(8, *TRAINING, "--rows", "ctpt-coop", "tpt-cocoop")
    trained = report(cli)
    assert ["by CoCoOp" in trained[0]["method"], "by CoOp" in trained[1]["method"]] == [True, True]
    (folder,) = tmp_path.glob("output/training/eurosat/*/coop,*")
    shutil.move(folder, tmp_path / "mine")
    shutil.rmtree(tmp_path / "output")
    sweep(8, "--rows", "ctpt-coop", "--checkpoint", "coop=mine/seed{seed}")
    assert report(cli)[0]["ece"] == trained[1]["ece"]
    assert not (tmp_path / "output/training").exists()


def test_promptalign_gets_its_prompts_and_statistics(sweep, cli):
    output = sweep(9, status=0)
    assert "Missing: imagenet to train on" in output.err
    assert len(report(cli)) == 1
    sweep(9, *TRAINING, "--rows", "promptalign", "promptalign-ctpt")
    assert ["lam=0" in row["method"] for row in report(cli)] == [False, True, False]


def test_swapprompt_and_upl_stay_apart(sweep, cli):
    sweep("swapprompt", "OPTIM.MAX_EPOCH", 1, "--rows", "upl", "swapprompt")
    assert ["swap.views=1" in row["method"] for row in report(cli)] == [True, False]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([3], "Unknown table"),
        ([1, "--rows", "cptt"], "Unknown row"),
        ([1, "--datasets", "eurosat", "carz"], "Did you mean"),
        ([1, "--seeds", 1, "TRAINER.CTPT.METHOD", "otpt"], "sets TRAINER.CTPT.METHOD"),
        ([1, "--seeds", 1, "MODEL.INIT_WEIGHTS", "coop.pt"], "Use --checkpoint"),
        ([1, "--seeds", "x"], "--seeds"),
        ([1, "--seeds", 1, "SEED", 4], "Use --seeds"),
        ([1, "--seeds", 1, "DATASET.LIMT", 4], "DATASET.LIMIT"),
        ([8, "--checkpoint", "coop=nowhere"], "No such checkpoint"),
        ([8, "--seeds", 1, "TRAINER.COOP.N_CTX", 16], "fixes TRAINER.COOP.N_CTX"),
        ([8, "--checkpoint", "nowhere"], "NAME=PATH"),
        ([1, "--datasets", "dtd"], "Missing: dtd"),
    ],
)
def test_bad_input_starts_no_run(sweep, tmp_path, args, message):
    assert message in sweep(*args, status=1).err
    assert not (tmp_path / "output").exists()


def test_an_edited_yaml_file_is_refused_until_overwrite(sweep, monkeypatch):
    shutil.copytree(CONFIGS, "configs")
    for module in ("setup", "grid"):
        monkeypatch.setattr(f"ctpt.experiments.{module}.CONFIGS", Path("configs"))
    sweep(1, "--rows", "tpt")
    with open("configs/trainers/TPT/vit_b16.yaml", "a") as file:
        file.write("TRAINER: {CTPT: {LR: 0.1}}\n")
    assert "lr was 0.005, now 0.1" in sweep(1, "--rows", "tpt", status=1).err
    assert "1 new" in sweep(1, "--rows", "tpt", "--overwrite").out
    assert "0 new, 1 finished" in sweep(1, "--rows", "tpt").out


def test_prompts_from_another_recipe_are_not_averaged(sweep, cli, monkeypatch):
    shutil.copytree(CONFIGS, "configs")
    monkeypatch.setattr("ctpt.experiments.setup.CONFIGS", Path("configs"))
    sweep(16, *TRAINING, "--rows", "coop")
    path = Path("configs/trainers/CoOpCTPT/vit_b16.yaml")
    path.write_text(path.read_text().replace("LR: 0.002", "LR: 0.02"))
    assert (
        "optim.lr was 0.002"
        in sweep(16, *TRAINING, "--rows", "coop", "--seeds", 1, 2, status=1).err
    )
    assert [row["seeds"] for row in report(cli)] == ["1", "1"]
    output = sweep(16, *TRAINING, "--rows", "coop", "--seeds", 1, 2, "--overwrite").out
    assert output.count("Resuming after epoch") == 1  # the second seed's prompt was right already
    assert [row["seeds"] for row in report(cli)] == ["2"]


def test_a_sweep_runs_from_python(root, weights):
    variants = [Variant("plain", "ZeroShot"), Variant("once", "Static")]
    grid = Grid("mine", variants, ["eurosat"], [str(weights)], [1], root=str(root))
    methods = [read_results(run)["settings"]["method"] for run in Sweep(grid).run().finished]
    assert methods == ["zeroshot", "static"]
