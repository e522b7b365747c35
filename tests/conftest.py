import os
from pathlib import Path

# Some tests call the hub's client themselves, without `ctpt.hub.limit_timeout`.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "600"

import pytest
import torch
from safetensors.torch import save_file

import ctpt
from ctpt.cli import main
from ctpt.images import encoder
from support import tiny_clip, write_benchmark


def pytest_report_header():
    return f"ctpt: {Path(ctpt.__file__).parent}, torch: {torch.__version__}"


def pytest_configure():
    os.environ["CTPT_ENGINE"] = "builtin"  # tests of Dassl ask for it, in another process


@pytest.fixture(autouse=True)
def _scratch(request, tmp_path, monkeypatch):
    """No test touches the user's files, and only those marked `cuda` use a GPU."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CTPT_CACHE", str(tmp_path / "default-cache"))
    monkeypatch.delenv("DATA", raising=False)
    if not request.node.get_closest_marker("cuda"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    elif not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def vit():
    return tiny_clip("vit")


@pytest.fixture(scope="session")
def resnet():
    return tiny_clip("resnet")


@pytest.fixture(params=["vit", "resnet"])
def model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def weights(vit, tmp_path_factory):
    """The tiny ViT as a file."""
    path = tmp_path_factory.mktemp("weights") / "tiny.safetensors"
    save_file(vit.state_dict(), path)
    return path


@pytest.fixture
def root(tmp_path):
    """A data root with a made-up EuroSAT: 5 classes, and 15 test images."""
    write_benchmark(tmp_path / "root")
    return tmp_path / "root"


@pytest.fixture
def encoded(monkeypatch):
    """The plan of each image that goes through an image encoder, and so was not in a cache."""
    plans, encode = [], encoder.view_features
    monkeypatch.setattr(encoder, "view_features", lambda *x: plans.extend(x[1]) or encode(*x))
    return plans


@pytest.fixture
def cli(capsys):
    """Run the `ctpt` command in this process, check its exit status, and return its output."""

    def run(*args, status=0):
        capsys.readouterr()
        returned = main([str(arg) for arg in args])
        output = capsys.readouterr()
        assert returned == status, output.out + output.err
        return output

    return run


@pytest.fixture
def run_args(root, weights, tmp_path):
    """Arguments for a quick run on `root`, into `tmp_path / "out"`. Later ones override them."""
    flags = ["--root", root, "--dataset", "eurosat", "--backbone", weights]
    return ["run", *flags, "--output-dir", tmp_path / "out", "TRAINER.CTPT.VIEWS", 6]
