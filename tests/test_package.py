"""What an install holds, and the choice of host."""

import shutil
import zipfile
from pathlib import Path

import pytest
from yacs.config import CfgNode

import ctpt
from support import REPO, python, read_results


@pytest.mark.slow
def test_the_wheel_has_one_top_level_name_and_runs_the_demo(weights):
    ignored = shutil.ignore_patterns(".*", "build", "output", "*.egg-info", "__pycache__")
    shutil.copytree(REPO, "checkout", ignore=ignored)
    python("-c", "import setuptools.build_meta as b; b.build_wheel('../dist')", cwd="checkout")
    with zipfile.ZipFile(next(Path("dist").glob("*.whl"))) as wheel:
        wheel.extractall("site")
        names = wheel.namelist()
    assert {name.split("/")[0] for name in names} == {"ctpt", f"ctpt-{ctpt.__version__}.dist-info"}
    assert {"ctpt/py.typed", "ctpt/datasets/demo/CREDITS.md"} <= set(names)

    arguments = ["run", "--dataset", "demo", "--config-file", "rn50", "--backbone", weights]
    python("-m", "ctpt", *arguments, "--output-dir", "out", PYTHONPATH=Path("site").resolve())
    assert read_results(Path("out"))["n"] == 10
    assert "site/ctpt/datasets/demo" in Path("out/predictions.jsonl").read_text()


def test_import_clip_works_beside_us():
    assert (
        python("-c", "import ctpt.trainers, clip; print(clip.tokenize('a').shape[1])").stdout
        == "77\n"
    )


def test_a_forks_own_folders_are_never_imported(weights):
    for name in ("clip", "datasets", "trainers", "data", "utils", "configs"):
        Path(name).mkdir()
        Path(name, "__init__.py").write_text(f"raise SystemExit('imported {name}')")
    done = python("-m", "ctpt", "run", "--dataset", "demo", "--backbone", weights)
    assert "* total: 10" in done.stdout


@pytest.mark.slow
def test_a_dassl_that_does_not_import_is_reported(run_args):
    Path("dassl").mkdir()
    Path("dassl/__init__.py").write_text("import wilds_is_not_installed")
    assert "wilds_is_not_installed" in python("-m", "ctpt", *run_args, CTPT_ENGINE="auto").stdout
    assert read_results(Path("out"))["engine"].startswith("builtin")
    forced = python("-m", "ctpt", *run_args, CTPT_ENGINE="dassl", check=False)
    assert (forced.returncode, forced.stderr.count("\n")) == (1, 1)
    assert "Dassl does not import" in forced.stderr


def test_extend_cfg_is_idempotent_and_keeps_values():
    cfg = CfgNode({"TRAINER": {"COOP": {"N_CTX": 4}}})
    ctpt.extend_cfg(cfg)
    cfg.merge_from_list(["TRAINER.CTPT.LAMBDA", "20"])
    cfg.merge_from_list(["TRAINER.CTPT.ALIGN.WEIGHT", "0", "TRAINER.CTPT.SWAP.DECAY", "1"])
    before = cfg.clone()
    ctpt.extend_cfg(cfg)
    assert cfg == before
    assert (cfg.TRAINER.COOP.N_CTX, cfg.TRAINER.CTPT.LAMBDA, cfg.DATASET.LIMIT) == (4, 20, -1)
