"""Tiny random models, made-up pictures, and paths to what the tests may find outside."""

import ast
import json
import math
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from clip.model import CLIP
from huggingface_hub import constants, hf_hub_url
from PIL import Image
from torch.testing import assert_close

REPO = Path(__file__).resolve().parents[1]
CLASSES = ["cat", "great_white_shark", "great white egret", "2012 Audi TT RS Coupe", "dog"]


def tiny_clip(kind="vit", seed=0):
    """Stock CLIP in which no norm, bias or statistic has its neutral value."""
    torch.manual_seed(seed)
    vision = (32, 3, 128, 8) if kind == "vit" else (64, (2, 1, 1, 1), 8, None)
    model = CLIP(48, *vision, 77, 49408, 128, 2, 3).eval().requires_grad_(False)
    for name, tensor in model.state_dict().items():
        if name.endswith("running_var") or (tensor.ndim == 1 and name.endswith("weight")):
            tensor.uniform_(0.5, 1.5)
        elif name.endswith(("bias", "running_mean")):
            tensor.normal_(std=0.02)
    # Random features are far more spread than CLIP's. At its scale of 100 the softmax would
    # saturate, and the entropy's gradient would be rounding noise.
    model.logit_scale.fill_(math.log(25))
    return model


def picture(seed, size=(70, 50)):
    """Smooth colours with a little noise."""
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(20, 236, (4, 5, 3), dtype=np.uint8))
    smooth = np.array(coarse.resize(size, Image.BILINEAR))
    return Image.fromarray(smooth + rng.integers(0, 8, smooth.shape, dtype=np.uint8))


def save_picture(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture(seed).save(path)
    return path


def write_benchmark(root, folder="eurosat", images="2750", name="EuroSAT", counts=(4, 2, 3)):
    """A benchmark in CoOp's layout, with `counts` train, val and test images of each class."""
    content = {}
    for split, count in zip(("train", "val", "test"), counts, strict=True):
        content[split] = [
            [f"c{label}/{split}_{i}.jpg", label, classname]
            for label, classname in enumerate(CLASSES)
            for i in range(count)
        ]
    for seed, (path, _, _) in enumerate(row for rows in content.values() for row in rows):
        save_picture(root / folder / images / path, seed)
    (root / folder / f"split_zhou_{name}.json").write_text(json.dumps(content))
    return content


def read_predictions(folder):
    return [json.loads(line) for line in (folder / "predictions.jsonl").read_text().splitlines()]


def read_results(folder):
    return json.loads((folder / "results.json").read_text())


def python(*args, cwd=None, check=True, **env):
    """Run Python in another process, with `env` added to the environment."""
    env = {**os.environ, **{key: str(value) for key, value in env.items()}}
    command = [sys.executable, *map(str, args)]
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def torchrun(ranks, *args):
    launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}", "--nnodes=1"]
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return python(*launcher, *meeting, *args, check=False, GLOO_SOCKET_IFNAME="lo")


def point_hub_at(monkeypatch, address, cache):
    """Send Hugging Face's client to a server on this machine, or fail before it asks anyone."""
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    assert hf_hub_url("a/b", "c").startswith("http://127.0.0.1:")


def code_blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (REPO / page).read_text(), re.DOTALL)


def commands(page):
    """The shell commands of a page of the docs."""
    return "".join(code_blocks(page, "bash")).replace("\\\n", "").splitlines()


def shared(*parts):
    """A path in the reference material: golden answers, real images and class lists."""
    path = Path(os.environ.get("CTPT_SHARED") or REPO.parent / "shared", *parts)
    if not path.exists():
        pytest.skip(f"{Path(*parts)} is not in CTPT_SHARED")
    return path


def peer(name):
    """A checkout of another project, under its repository's name."""
    path = Path(os.environ.get("CTPT_PEERS", ""), name).resolve()
    if "CTPT_PEERS" not in os.environ or not path.is_dir():
        pytest.skip(f"CTPT_PEERS holds no checkout of {name}")
    return path


def peer_definitions(name, file, **given):
    """The functions and classes of one of a peer's files, without its imports and its script."""
    tree = ast.parse((peer(name) / file).read_text())
    tree.body = [node for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    names = {"torch": torch, "nn": torch.nn, "F": torch.nn.functional, "np": np, "math": math}
    exec(compile(tree, file, "exec"), names := names | given)
    return SimpleNamespace(**names)


def check_under_other_default_dtypes(compute):
    expected = compute()
    for dtype in (torch.float64, torch.bfloat16):
        torch.set_default_dtype(dtype)
        try:
            found = compute()
            assert torch.get_default_dtype() == dtype
        finally:
            torch.set_default_dtype(torch.float32)
        assert_close(found, expected, atol=0, rtol=0)
