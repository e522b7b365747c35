"""The shell scripts, run as users run them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ctpt.experiments.setup import configure
from ctpt.paper.tables import TABLES
from support import REPO

SCRIPTS = {
    "coop": "CoOpCTPT",
    "cocoop": "CoCoOpCTPT",
    "maple": "MaPLeCTPT",
    "promptalign": "PromptAlignCTPT",
    "swapprompt": "SwapPrompt",
}


def bash(*args, **env):
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", **env}
    return subprocess.run(["bash", *map(str, args)], env=env, capture_output=True, text=True)


@pytest.mark.parametrize("trainer", ["CTPT", "TPT", "ZeroShot"])
def test_a_script_works_from_any_folder(root, weights, trainer):
    script = REPO / "scripts" / f"{trainer.lower()}.sh"
    done = bash(script, "EuroSAT", weights, "DATASET.LIMIT", 2, "--seed", 1, DATA=str(root))
    assert done.returncode == 0, done.stderr
    (path,) = Path("output", "eurosat", trainer).glob("*/seed1/results.json")
    assert f"* ece: {json.loads(path.read_text())['ece']:.2f}%" in done.stdout


def test_a_script_without_arguments_shows_its_usage():
    done = bash(REPO / "scripts" / "ctpt.sh")
    assert (done.returncode, done.stderr[:6]) == (2, "usage:")


def test_a_script_installs_into_venv_when_the_active_python_lacks_ctpt(tmp_path):
    """A stand-in for Python records the calls, and has a module once it has been installed."""
    checkout, fake = tmp_path / "my checkout", tmp_path / "bin" / "python3"
    shutil.copytree(REPO / "scripts", checkout / "scripts")
    fake.parent.mkdir()
    fake.write_text(
        '#!/bin/bash\n[[ $1 == -c ]] && { [[ $# == 2 || -e "$0.ready" ]]; exit; }\n'
        'echo "$0 $*" >> calls\n'
        '[[ $2 == venv ]] && mkdir -p "$3/bin" && cp "$0" "$3/bin/python"\n'
        '[[ $2 == pip ]] && touch "$0.ready"\nexit 0\n'
    )
    fake.chmod(0o755)
    fake.with_name("python").symlink_to(fake)
    for _ in range(2):
        bash(checkout / "scripts/ctpt.sh", "demo", "rn50", PATH=f"{fake.parent}:/usr/bin:/bin")
    inner = checkout / ".venv/bin/python"
    run = f"{inner} {checkout}/train.py --trainer CTPT --dataset demo --config-file rn50"
    install = [f"{fake} -m venv {checkout}/.venv", f"{inner} -m pip install --editable {checkout}"]
    assert Path("calls").read_text().splitlines() == [*install, run, run]


@pytest.mark.parametrize(
    ("old", "advice"), [("bin/python", "Install or activate"), (".venv/bin/python", "Move ")]
)
def test_an_old_python_is_named_and_nothing_is_installed(tmp_path, old, advice):
    shutil.copytree(REPO / "scripts", "scripts")
    for fake in map(Path, ("bin/python", "bin/python3", "bin/python3.15", old)):
        fake.parent.mkdir(parents=True, exist_ok=True)
        fake.write_text('#!/bin/bash\n[[ $1 == --version ]] && echo "Python 3.11.7"\n')
        fake.chmod(0o755)
    done = bash("scripts/ctpt.sh", "demo", "rn50", PATH=f"{tmp_path}/bin:/usr/bin:/bin")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert f"{old} is Python 3.11.7. {advice}" in done.stderr


@pytest.fixture
def python_arguments(tmp_path):
    """Runs a script with a stand-in for Python, and returns what that was asked to do."""
    fake = tmp_path / "python"
    fake.write_text('#!/bin/bash\n[[ $1 == -c ]] || printf "%s\\n" "$@"\n')
    fake.chmod(0o755)
    return lambda *args: bash(*args, PATH=f"{tmp_path}:/usr/bin:/bin").stdout.splitlines()


@pytest.mark.parametrize(("script", "trainer"), SCRIPTS.items())
def test_a_script_starts_its_trainer(python_arguments, script, trainer):
    arguments = python_arguments(REPO / f"scripts/{script}.sh", "demo", "rn50", "a b")
    flags = ["--trainer", trainer, "--dataset", "demo", "--config-file", "rn50"]
    assert arguments == [str(REPO / "train.py"), *flags, "a b"]
    assert configure("demo", "rn50", {"TRAINER.NAME": trainer}, "").MODEL.BACKBONE.NAME == "RN50"


@pytest.mark.parametrize("table", TABLES)
def test_a_script_starts_its_table(python_arguments, cli, table):
    arguments = python_arguments(REPO / f"scripts/tables/{table}.sh", "--dry-run", "--seeds", 1)
    assert arguments[:2] == ["-m", "ctpt"]
    folders = cli(*arguments[2:], "--backbones", "vit_b16").out.split()
    grid = TABLES[table]
    tested = [folder for folder in folders if folder.startswith(f"output/{table}/")]
    assert len(tested) == len(grid.variants) * len(grid.datasets)
