"""Real checkouts of Dassl, CoOp, TPT and PromptAlign, edited by one line at most.

`CTPT_PEERS` names the folder that holds them. Dassl's own imports must be installed too.
"""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from ctpt import Classifier, ece
from ctpt.experiments.config import build_config, read_options
from support import (
    CLASSES,
    REPO,
    code_blocks,
    commands,
    peer,
    python,
    read_predictions,
    read_results,
    shared,
)

pytestmark = pytest.mark.slow

LINE = "import ctpt.trainers\n"
*TRAINING_DIFFS, PARSER_DIFF = code_blocks("docs/forks.md", "diff")
COOP_YAML = "configs/trainers/CoOp/rn50.yaml"  # it has a test batch of 100


def with_dassl(*args, path=(), **options):
    paths = ":".join(map(str, [peer("Dassl.pytorch"), *path]))
    return python(*args, PYTHONPATH=paths, CTPT_ENGINE="auto", **options)


def fork(name, where=None):
    """A copy of a checkout, with our line `first` or `last` among the imports of its train.py."""
    copy = shutil.copytree(peer(name), Path(name).resolve(), ignore=shutil.ignore_patterns(".git"))
    if where:
        text = (copy / "train.py").read_text()
        at = 0 if where == "first" else text.index("def print_args")
        (copy / "train.py").write_text(text[:at] + LINE + text[at:])
    return copy


def in_fork(checkout, root, weights, out, *args, **options):
    flags = ["--root", root, "--dataset-config-file", "configs/datasets/eurosat.yaml"]
    flags += ["--trainer", "CTPT", "--backbone", weights, "--output-dir", Path(out).resolve()]
    return with_dassl("train.py", *flags, *args, cwd=checkout, **options)


def assert_same_answers(a, b):
    assert read_results(Path(a))["engine"] == "dassl"
    assert read_results(Path(a))["settings"] == read_results(Path(b))["settings"]
    assert read_predictions(Path(a)) == read_predictions(Path(b))
    assert np.array_equal(np.load(f"{a}/log_probs.npy"), np.load(f"{b}/log_probs.npy"))


@pytest.fixture
def stand_ins(tmp_path):
    """PromptAlign imports a module that was never published, and fvcore. We use neither."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(
        "import sys, types\n"
        "def anything(name):\n"
        "    if name.startswith('__'): raise AttributeError(name)\n"
        "for name in ['dassl.utils.tpt_tools', 'fvcore', 'fvcore.nn', 'ipdb']:\n"
        "    sys.modules[name] = types.ModuleType(name)\n"
        "    sys.modules[name].__getattr__ = anything\n"
    )
    return [tmp_path / "site"]


@pytest.fixture
def real_root(tmp_path):
    """The real EuroSAT, in a root that CoOp's classes may write to."""
    (tmp_path / "real" / "eurosat").mkdir(parents=True)
    for path in shared("data", "eurosat").iterdir():
        (tmp_path / "real" / "eurosat" / path.name).symlink_to(path)
    return tmp_path / "real"


@pytest.mark.parametrize(
    ("where", "flags"),
    [("first", ["--config-file", COOP_YAML]), ("last", ["--eval-only"])],
)
def test_one_line_in_coop_gives_the_stand_alone_answers(cli, run_args, root, weights, where, flags):
    options = ["TRAINER.CTPT.VIEWS", 6, "TRAINER.CTPT.LAMBDA", 20, "DATASET.LIMIT", 7]
    options += ["DATASET.SUBSAMPLE_CLASSES", "base"]
    in_fork(fork("CoOp", where), root, weights, "theirs", *flags, *options)
    assert (root / "eurosat" / "split_fewshot").is_dir()  # the fork's own class read the data
    cli(*run_args, *options)
    assert_same_answers("theirs", "out")


def test_one_line_in_promptalign(cli, run_args, root, weights, stand_ins):
    checkout = fork("PromptAlign", "last")
    (config,) = checkout.glob("configs/trainers/*/finegrain*.yaml")
    flags = ["--config-file", config, "TRAINER.CTPT.VIEWS", 6]
    done = in_fork(checkout, root, weights, "theirs", *flags, path=stand_ins)
    cli(*run_args)
    assert_same_answers("theirs", "out")
    assert done.stdout.split()[-1] == f"{read_results(Path('out'))['accuracy']:.2f}"


@pytest.mark.weights
@pytest.mark.parametrize("name", ["CoOp", "PromptAlign"])
def test_forks_on_real_images_and_weights(cli, real_root, stand_ins, name):
    options = ["--seed", 1, "DATASET.LIMIT", 2]
    in_fork(fork(name, "first"), real_root, "RN50", "theirs", *options, path=stand_ins)
    flags = ["--root", real_root, "--dataset", "eurosat", "--config-file", "rn50"]
    cli("run", *flags, "--output-dir", "ours", *options)
    assert_same_answers("theirs", "ours")


def test_our_train_py_on_dassl(cli, run_args):
    with_dassl(REPO / "train.py", *run_args[1:], "--output-dir", "theirs")
    cli(*run_args)
    assert_same_answers("theirs", "out")


def test_coops_parser_reads_our_logs_even_after_a_resume(cli, run_args, root, weights):
    checkout, options = fork("CoOp", "last"), ["--seed", 1, "TRAINER.CTPT.VIEWS", 6]
    Path("runs/seed1").mkdir(parents=True)
    Path("runs/seed1/log.txt").write_text("a run that was killed\n")  # so Dassl logs elsewhere
    in_fork(checkout, root, weights, "runs/seed1", *options)
    in_fork(checkout, root, weights, "runs/seed2", "--eval-only", *options, "SEED", 2)
    cli(*run_args, "--seed", 3, "--output-dir", "runs/seed3")
    runs = sorted(Path("runs").iterdir())
    apply_the_docs(PARSER_DIFF, checkout / "parse_test_res.py")
    assert [(run / "log.txt").read_text().count("* ece") for run in runs] == [1, 1, 1]
    parsed = with_dassl(checkout / "parse_test_res.py", "runs", "--keyword", "ece").stdout
    mean = np.mean([read_results(run)["ece"] for run in runs])
    assert float(re.search(r"\* ece: (.*?)%", parsed)[1]) == pytest.approx(mean, abs=0.011)


@pytest.mark.parametrize("order", [1, -1])
def test_a_forks_own_trainer_of_the_same_name_wins_in_either_order(order):
    theirs = "@TRAINER_REGISTRY.register()\nclass TPT(TrainerX): pass\n"
    program = "from dassl.engine import TRAINER_REGISTRY, TrainerX\n"
    program += "".join([LINE, theirs][::order])
    program += """
assert TRAINER_REGISTRY.get("TPT") is TPT
assert TRAINER_REGISTRY.get("CTPT") is ctpt.trainers.CTPT
assert issubclass(ctpt.trainers.CTPT, TrainerX)
TRAINER_REGISTRY.register(TPT)
"""
    assert "already registered" in with_dassl("-c", program, check=False).stderr


def launcher(vit):
    """A program that runs a script, in which CoOp and we find the tiny model in RN50's place."""
    model = str(Path("tiny.pt").resolve())
    torch.save(vit.state_dict(), model)
    return f"""
import pathlib, runpy, sys, torch, clip.clip, clip.model, ctpt.model.loaders
torch.jit.load = torch.jit._serialization.load
clip.clip._download = lambda *_: {model!r}
ctpt.model.loaders.catalogue.fetch = lambda _: pathlib.Path({model!r})
clip.model.convert_weights = id
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_the_docs_commands_and_the_evaluator_on_a_forks_own_trainer(root, vit):
    """CoOp's ZeroshotCLIP is untouched."""
    checkout, launch, outputs = fork("CoOp", "last"), launcher(vit), []
    apply_the_docs(PARSER_DIFF, checkout / "parse_test_res.py")
    for command in commands("docs/forks.md"):
        arguments = shlex.split(command.replace("$DATA", str(root)))[1:]
        if "Calibration" in arguments:
            arguments += ["INPUT.SIZE", (32, 32), "DATALOADER.NUM_WORKERS", 0]
        outputs.append(with_dassl("-c", launch, *arguments, cwd=checkout).stdout)
    _, parsed, output = outputs
    assert f"* ece: {read_results(checkout / 'output/ctpt/seed1')['ece']:.2f}% +-" in parsed

    rows = json.loads((root / "eurosat" / "split_zhou_EuroSAT.json").read_text())["test"]
    ours = Classifier(CLASSES, vit, "zeroshot", "a centered satellite photo of {}.")
    answers = ours.predict(root / "eurosat" / "2750" / path for path, _, _ in rows)
    correct = [answer.index == label for answer, (_, label, _) in zip(answers, rows, strict=True)]
    expected = 100 * ece([answer.confidence for answer in answers], correct)
    assert f"* accuracy: {np.mean(correct):.1%}" in output
    assert float(re.search(r"\* ece: (.*?)%", output)[1]) == pytest.approx(expected, abs=0.011)


def apply_the_docs(diff, path):
    """A diff of `docs/forks.md`, whose unchanged and removed lines occur once in the file."""
    old, new = (
        "".join(line[1:] for line in diff.splitlines(True) if line[0] != sign) for sign in "+-"
    )
    assert path.read_text().count(old) == 1
    path.write_text(path.read_text().replace(old, new))


def test_a_forks_coop_trains_with_the_docs_edits_and_is_reported(cli, run_args, root, vit):
    checkout, dassl = fork("CoOp", "last"), fork("Dassl.pytorch")
    coop = checkout / "trainers/coop.py"
    coop.write_text("import ctpt\n" + coop.read_text())
    files = (coop, coop, dassl / "dassl/optim/lr_scheduler.py")
    for diff, path in zip(TRAINING_DIFFS, files, strict=True):
        apply_the_docs(diff, path)
    options = [
        "TEST.EVALUATOR",
        "Calibration",
        "TEST.FINAL_MODEL",
        "best_val",
        "INPUT.SIZE",
        (32, 32),
    ]
    options += ["OPTIM.MAX_EPOCH", 2, "DATALOADER.NUM_WORKERS", 0, "TRAINER.COOP.PREC", "fp32"]
    options += ["TRAINER.CTPT.LAMBDA", 100, "DATASET.LIMIT", 3]
    flags = ["--root", root, "--trainer", "CoOp", "--output-dir", Path("output/coop").resolve()]
    flags += ["--dataset-config-file", "configs/datasets/eurosat.yaml", "--config-file", COOP_YAML]
    env = {"PYTHONPATH": dassl, "CTPT_ENGINE": "auto", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": 1}
    done = python("-c", launcher(vit), "train.py", *flags, *options, cwd=checkout, **env)
    assert "ignores DATASET.LIMIT and TRAINER.CTPT.LAMBDA" in done.stderr
    assert float(re.search(r"loss (\S+)", done.stdout)[1]) < 0  # cross-entropy alone is positive

    results = read_results(Path("output/coop"))
    assert results["n"] == 15  # the test split, and not the last validation
    assert re.findall(r"\* ece: (.*?)%", done.stdout)[-1] == f"{results['ece']:.2f}"
    ours = ["--trainer", "ZeroShot", "--output-dir", "output/ours"]
    cli(*run_args, *ours)
    hashes = [[x["image_hash"] for x in read_predictions(run)] for run in Path("output").iterdir()]
    assert hashes[0] == hashes[1]
    assert "RN50 CoOp " in cli("report").out


def test_few_shot_samples_are_coops(real_root):
    program = """
import json, sys, train
from ctpt.experiments.config import build_config
from ctpt.experiments.data import Data
import ctpt.datasets
for name in ("EuroSAT", "eurosat"):  # the first is CoOp's class, the second our reader
    options = {"ROOT": sys.argv[1], "NAME": name, "NUM_SHOTS": 8, "SUBSAMPLE_CLASSES": "new"}
    train.set_random_seed(3)
    data = Data(build_config({"SEED": 3, **{f"DATASET.{k}": v for k, v in options.items()}}))
    splits = [vars(data.split(which)) for which in ("train", "val", "test")]
    print("splits", bool(data.from_fork), json.dumps(splits))
"""
    lines = with_dassl("-c", program, real_root, cwd=fork("CoOp")).stdout.splitlines()
    theirs, ours = (line.split(" ", 2)[1:] for line in lines if line.startswith("splits"))
    assert (theirs[0], ours[0]) == ("True", "False")
    assert ours[1] == theirs[1]


def test_every_yaml_file_of_coop_loads_on_the_stand_alone_host():
    files = list(peer("CoOp").glob("configs/**/*.yaml"))
    configs = [build_config(read_options(file)) for file in files]
    assert len(configs) >= 35
    assert all(cfg.DATASET.NAME or cfg.DATALOADER.TEST.BATCH_SIZE >= 100 for cfg in configs)


@pytest.mark.weights
def test_a_tpt_fork_with_our_term_gives_the_authors_c_tpt():
    """The original TPT's own model and losses, from inside its checkout."""
    program = """
import json, sys, torch, clip, ctpt
from safetensors.torch import load_file
from clip import custom_clip
from ctpt.model.loaders.catalogue import BACKBONES
from ctpt.model.loaders.catalogue import fetch
from tpt_classification import avg_entropy, select_confident_samples

loaded = clip.model.build_model(load_file(fetch(BACKBONES["RN50"]))).float()
custom_clip.load = lambda *_, **__: (loaded, 1024, None)
classes = json.load(open(sys.argv[1] + ".json"))["classes"]
views = load_file(sys.argv[1] + ".safetensors")["features"]
ours = ctpt.Classifier(classes, loaded).log_probs(views[None])[0]

model = custom_clip.ClipTestTimeTuning("cpu", classes, None, ctx_init="a_photo_of_a")
optimizer = torch.optim.AdamW(model.prompt_learner.parameters(), 5e-3)
text_features = model.get_text_features()
loss = avg_entropy(select_confident_samples(100 * views @ text_features.T, 0.1)[0])
loss -= 50 * ctpt.atfd(text_features)
loss.backward()
optimizer.step()
theirs = (100 * views[0] @ model.get_text_features().T).log_softmax(-1)
print(json.dumps([ours.tolist(), theirs.tolist(), ctpt.ece([theirs.exp().max()], [False])]))
"""
    golden = shared("golden") / "eurosat_rn50"
    output = python("-c", program, golden, cwd=fork("TPT")).stdout
    ours, theirs, error = json.loads(output.splitlines()[-1])
    expected = load_file(golden.with_suffix(".safetensors"))["log_probs.2"]
    np.testing.assert_allclose([ours, theirs], [expected, expected], atol=2e-3)
    assert error == pytest.approx(expected.exp().max().item(), abs=2e-3)
