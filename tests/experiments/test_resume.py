"""However a run stops, the same command finishes it with the same answers."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from ctpt import Classifier
from ctpt.experiments.folder import RunFolder, sole_writer
from ctpt.experiments.journal import Journal
from support import (
    REPO,
    python,
    read_predictions,
    read_results,
    save_picture,
    torchrun,
    write_benchmark,
)

OUT, WHOLE = Path("out"), Path("whole")


@pytest.fixture
def answered(monkeypatch):
    """The paths that classifiers in this process are asked about."""
    paths, stream = [], Classifier.stream

    def recording(self, images, **options):
        paths.extend(images)
        return stream(self, images, **options)

    monkeypatch.setattr(Classifier, "stream", recording)
    return paths


def assert_same_run(a, b):
    columns = ("index", "path", "label", "prediction")
    lines = [[[line[key] for key in columns] for line in read_predictions(x)] for x in (a, b)]
    assert lines[0] == lines[1]
    np.testing.assert_allclose(*(np.load(x / "log_probs.npy") for x in (a, b)), atol=1e-4)
    assert read_results(a)["ece"] == pytest.approx(read_results(b)["ece"], abs=1e-3)


def cut(path, size):
    with path.open("r+b") as file:
        file.truncate(size)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_files_cut_at_any_byte_resume_without_redoing_whole_answers(cli, run_args, answered):
    cli(*run_args, "--output-dir", WHOLE)
    paths, rng = list(answered), random.Random(0)
    text, rows = (WHOLE / "predictions.jsonl").read_bytes(), (WHOLE / "log_probs.npy").read_bytes()
    cuts = [(rng.randrange(len(text)), rng.randrange(len(rows))) for _ in range(5)]
    for text_size, rows_size in [(0, 0), (len(text) - 1, len(rows)), (len(text), 200), *cuts]:
        shutil.copytree(WHOLE, OUT, dirs_exist_ok=True)
        (OUT / "results.json").unlink()
        cut(OUT / "predictions.jsonl", text_size)
        cut(OUT / "log_probs.npy", rows_size)
        answered.clear()
        cli(*run_args)
        whole = min(text[:text_size].count(b"\n"), max(0, rows_size - 128) // 20)
        assert answered == paths[whole:]
        assert_same_run(OUT, WHOLE)


def test_rows_that_a_power_cut_left_blank_are_redone(cli, run_args, answered):
    cli(*run_args, "--output-dir", WHOLE)
    shutil.copytree(WHOLE, OUT, ignore=shutil.ignore_patterns("results.json"))
    size = (OUT / "log_probs.npy").stat().st_size
    cut(OUT / "log_probs.npy", size - 60)
    cut(OUT / "log_probs.npy", size)
    cli(*run_args)
    assert len(answered) == 15 + 3
    assert_same_run(OUT, WHOLE)


@pytest.mark.slow
def test_twenty_five_kills_at_random_moments(cli, run_args, root):
    """Each attempt has one to three ranks, forked from a process that has done the slow imports."""
    write_benchmark(root, counts=(0, 0, 60))
    cli(*run_args, "--output-dir", WHOLE)
    program = """
import os, pathlib, random, signal, socket, sys, time
import ctpt.cli, ctpt.experiments.setup, ctpt.calibration.reliability, torch._dynamo
from ctpt.experiments.folder import RunFolder
ctpt.model.hardware.Hardware.views_per_pass = lambda *_: 6  # an image at a time
folder, rng = RunFolder(pathlib.Path("out")), random.Random(0)
count = lambda: len(folder.done()) if folder.settings_path.exists() else 0

def start(rank, ranks, port):
    if child := os.fork():
        return child
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(ranks), GLOO_SOCKET_IFNAME="lo")
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    os._exit(ctpt.cli.main(sys.argv[1:]))

for kill in range(25):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    before, ranks = count(), 1 if kill < 10 else rng.randint(1, 3)
    children = [start(rank, ranks, port) for rank in range(ranks)]
    target = 0 if kill % 5 == 0 else before + rng.randint(1, 8)
    deadline = time.time() + 30
    while count() < target and time.time() < deadline:
        time.sleep(0.002)
    time.sleep(rng.uniform(0, 0.02 if target else 0.2))
    for child in children:
        os.kill(child, signal.SIGKILL)
    statuses = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]
    print("kill", min(statuses), before, count(), flush=True)
"""
    output = python("-c", program, *run_args, OMP_NUM_THREADS=1).stdout.splitlines()
    kills = [[int(x) for x in line.split()[1:]] for line in output if line.startswith("kill")]
    assert [status for status, _, _ in kills] == [-signal.SIGKILL] * 25
    assert all(before <= after for _, before, after in kills)
    assert len({after for _, _, after in kills}) >= 15
    cli(*run_args)
    assert_same_run(OUT, WHOLE)


def test_a_full_disk_stops_the_run_in_one_line(cli, run_args):
    cli(*run_args, "--output-dir", WHOLE)
    program = """
import resource, sys, ctpt.cli, ctpt.experiments.setup
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
sys.exit(ctpt.cli.main(sys.argv[1:]))
"""
    done = python("-B", "-c", program, *run_args, check=False)
    assert done.returncode == 1
    assert "File too large" in done.stderr
    assert "Traceback" not in done.stderr
    assert 0 < len(RunFolder(OUT).done()) < 15
    cli(*run_args)
    assert_same_run(OUT, WHOLE)


def test_ctrl_c_says_how_to_go_on(run_args):
    command = [sys.executable, "-m", "ctpt", *map(str, run_args), "TRAINER.CTPT.STEPS", "100"]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not Journal(OUT, 5).rows().size:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        error = process.communicate()[1]
    assert process.returncode == 130
    assert error.endswith("Run the same command again to go on from here.\n")


def test_an_unreadable_benchmark_image_stops_a_run_that_can_resume(cli, run_args, root, answered):
    path = root / "eurosat" / "2750" / "c2" / "test_0.jpg"
    content = path.read_bytes()
    path.write_bytes(content[:50])
    assert str(path) in cli(*run_args, status=1).err
    assert not (OUT / "results.json").exists()
    path.write_bytes(content)
    answered.clear()
    cli(*run_args)
    assert (answered[0], read_results(OUT)["n"]) == (str(path), 15)


def test_a_finished_run_is_only_reported_again_even_if_the_data_moved(
    cli, run_args, root, answered
):
    block = cli(*run_args).out.partition("=> result")[2]
    root.rename("elsewhere")
    assert cli(*run_args, "--root", "elsewhere").out.endswith(block)
    assert len(answered) == 15


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (["TRAINER.CTPT.LAMBDA", 20], "lam was 50.0, now 20.0"),
        (["--seed", 5], "seed was 0, now 5"),
        (["--trainer", "TPT"], "trainer was 'CTPT', now 'TPT'"),
        (["DATASET.LIMIT", 4], "limit was None, now 4"),
        (["TRAINER.CTPT.PREC", "bf16"], "precision was 'fp32', now 'bf16'"),
    ],
)
def test_other_settings_are_refused_and_nothing_is_lost(cli, run_args, change, message):
    cli(*run_args)
    before = snapshot(OUT)
    assert message in cli(*run_args, *change, status=1).err
    assert snapshot(OUT) == before


@pytest.mark.parametrize("lost", ["settings.json", "log_probs.npy"])
def test_a_run_that_lost_a_file_is_not_overwritten(cli, run_args, lost):
    cli(*run_args)
    (OUT / lost).unlink()
    before = (OUT / "predictions.jsonl").read_bytes(), read_results(OUT)
    assert "Choose another --output-dir" in cli(*run_args, status=1).err
    assert ((OUT / "predictions.jsonl").read_bytes(), read_results(OUT)) == before


def test_other_pixels_under_the_same_names_are_refused(cli, run_args, root):
    cli(*run_args)
    path = save_picture(root / "eurosat" / "2750" / "c3" / "test_1.jpg", seed=999)
    assert f"other images ({path} differs)" in cli(*run_args, status=1).err


def test_a_second_writer_is_refused(cli, run_args):
    with sole_writer(OUT):
        assert "Another process is writing" in cli(*run_args, status=1).err


@pytest.mark.parametrize("name", ["settings.json", "results.json", "predictions.jsonl"])
def test_a_newer_format_is_refused(cli, run_args, name):
    cli(*run_args)
    (OUT / name).write_text((OUT / name).read_text().replace('"format": 1', '"format": 2'))
    assert f"{name} has format 2" in cli(*run_args, status=1).err


@pytest.mark.slow
def test_two_ranks_share_the_images_and_agree_with_one(cli, run_args):
    cli(*run_args, "--output-dir", WHOLE)
    Path("recording.py").write_text(
        "import json, os, sys, ctpt, ctpt.cli\n"
        "stream = ctpt.Classifier.stream\n"
        "def recording(self, images, **options):\n"
        "    with open(f\"share{os.environ['RANK']}.json\", 'w') as file:\n"
        "        json.dump(images, file)\n"
        "    return stream(self, images, **options)\n"
        "ctpt.Classifier.stream = recording\n"
        "sys.exit(ctpt.cli.main(sys.argv[1:]))\n"
    )
    done = torchrun(2, "recording.py", *run_args)
    assert done.returncode == 0, done.stderr
    paths = [line["path"] for line in read_predictions(WHOLE)]
    for rank in range(2):
        assert json.loads(Path(f"share{rank}.json").read_text()) == paths[rank::2]
    assert_same_run(OUT, WHOLE)
    assert (OUT / "log.txt").read_text().count("=> result") == done.stdout.count("=> result") == 1
    assert "shards" not in os.listdir(OUT)


@pytest.mark.slow
def test_a_run_resumes_with_another_number_of_ranks(cli, run_args, root, answered):
    cli(*run_args, "--output-dir", WHOLE)
    paths = [Path(path) for path in answered]
    contents = [path.read_bytes() for path in paths]
    paths[3].write_bytes(b"")
    cli(*run_args, status=1)  # one rank answers 0 to 2
    paths[3].write_bytes(contents[3])
    paths[10].write_bytes(b"")
    assert torchrun(2, REPO / "train.py", *run_args[1:]).returncode != 0
    finished = RunFolder(OUT).done()
    assert {0, 1, 2, 4, 6, 8} <= finished
    paths[10].write_bytes(contents[10])
    answered.clear()
    cli(*run_args)
    assert answered == [str(path) for i, path in enumerate(paths) if i not in finished]
    assert_same_run(OUT, WHOLE)
