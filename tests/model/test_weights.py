"""Weights by name and by path. Downloads come from a server on this machine."""

import copy
import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import clip
import pytest
import torch
from safetensors.torch import save, save_file
from torch.jit._script import script
from torch.jit._trace import trace
from torch.testing import assert_close

import literal
from ctpt import Classifier, CtptError, load_backbone
from ctpt.model.loaders import catalogue
from ctpt.model.loaders.catalogue import BACKBONES, HUB_FILE, fetch
from ctpt.model.loaders.sources import find_backbone
from ctpt.model.weights import read_tensors
from support import CLASSES, picture, point_hub_at, tiny_clip

CONTENT = b"the weights"
BACKBONE = replace(BACKBONES["RN50"], sha256=hashlib.sha256(CONTENT).hexdigest())
ON_HUB = f"/{BACKBONE.repository}/resolve/main/{HUB_FILE}"
AT_OPENAI = f"/{BACKBONE.sha256}/RN50.pt"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The files, by path, of a server that stands for both Hugging Face and OpenAI."""
    files = {}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200 if self.path in files else 404)
            self.send_header("Content-Length", len(files.get(self.path, b"")))
            self.send_header("ETag", '"1"')
            self.send_header("X-Repo-Commit", "0" * 40)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(files.get(self.path, b""))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        point_hub_at(monkeypatch, address, tmp_path / "hub")
        monkeypatch.setattr(catalogue, "OPENAI", address)
        monkeypatch.setattr(Path, "home", lambda: tmp_path)
        yield files
        server.shutdown()


def test_the_table_is_openais():
    assert {name: backbone.url for name, backbone in BACKBONES.items()} == clip.clip._MODELS


@pytest.mark.parametrize("name", ["vit_l14_336", "ViT-L/14@336", "ViT-L/14@336px"])
def test_a_backbone_may_be_spelled_as_its_config_file(name):
    assert find_backbone(name).name == "ViT-L/14@336px"


def test_hugging_face_is_asked_once(served):
    served[ON_HUB] = CONTENT
    path = fetch(BACKBONE)
    assert (path.name, path.read_bytes()) == (HUB_FILE, CONTENT)
    served.clear()
    assert fetch(BACKBONE) == path


def test_a_timeout_of_years_still_downloads(served, vit, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 10**9)
    served[ON_HUB] = save(vit.state_dict())
    assert load_backbone("RN50").fingerprint == load_backbone(vit).fingerprint


def test_openai_is_next_and_clips_own_cache_is_first(served, tmp_path):
    served[AT_OPENAI] = CONTENT
    local = tmp_path / ".cache" / "clip" / "RN50.pt"
    assert fetch(BACKBONE) == local
    served[ON_HUB] = CONTENT
    assert fetch(BACKBONE) == local
    local.write_bytes(CONTENT[:4])  # as an interrupted clip.load leaves it
    assert fetch(BACKBONE).name == HUB_FILE


@pytest.mark.parametrize("files", [{}, {AT_OPENAI: b"something else"}])
def test_a_failed_download_says_what_to_do_and_leaves_nothing(served, tmp_path, files):
    served.update(files)
    with pytest.raises(CtptError, match=r"Cannot download RN50.*Save http.*RN50\.pt"):
        fetch(BACKBONE)
    assert not list((tmp_path / ".cache" / "clip").iterdir())


@pytest.mark.filterwarnings("ignore")
def test_every_kind_of_file_holds_the_same_model(vit, weights, tmp_path):
    torch.save(vit.state_dict(), tmp_path / "state.pt")
    inputs = (torch.zeros(1, 3, 32, 32), clip.tokenize("a"))
    (traced := trace(vit, inputs, check_trace=False)).save("script.pt")
    sources = [vit, weights, "state.pt", "script.pt", traced]
    assert len({load_backbone(source).fingerprint for source in sources}) == 1


@pytest.mark.parametrize("name", ["junk.pt", "junk.safetensors"])
@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>"])
def test_a_damaged_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(CtptError, match=name):
        load_backbone(name)


def test_a_weights_file_runs_no_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"visual.proj": Payload()}, tmp_path / "model.pt")
    with pytest.raises(CtptError, match=r"model\.pt"):
        load_backbone("model.pt")
    assert not (tmp_path / "ran").exists()


class Eager(torch.nn.Module):
    @torch.jit.export
    def __getstate__(self) -> bool:
        return self.training

    @torch.jit.export
    def __setstate__(self, state: bool) -> None:
        self.training = state


@pytest.mark.filterwarnings("ignore")
def test_a_torchscript_archive_that_runs_code_on_loading_is_refused():
    script(Eager()).save("eager.pt")
    with pytest.raises(CtptError, match="would run code"):
        load_backbone("eager.pt")


class Masked(torch.nn.Module):
    """With a tensor that is no weight, as CLIP's attention mask, and weights of every layout."""

    def __init__(self):
        super().__init__()
        self.mask, self.sizes = torch.ones(2, 2), [1, 2]
        self.layers = torch.nn.Sequential(torch.nn.Linear(3, 4, False), torch.nn.BatchNorm1d(4))
        self.part = torch.nn.Parameter(torch.randn(5, 6).half()[2:, ::2].T)
        self.register_buffer("empty", torch.ones(0))


@pytest.mark.filterwarnings("ignore")
def test_a_torchscript_archive_gives_its_state_dict():
    script(module := Masked()).save("masked.pt")
    assert_close(read_tensors(Path("masked.pt")), dict(module.state_dict()), atol=0, rtol=0)


@pytest.mark.filterwarnings("ignore")
def test_a_torchscript_archive_with_a_changed_value_is_refused():
    script(module := Masked()).save(path := Path("masked.pt"))
    values = module.layers[0].weight.detach().numpy().tobytes()
    path.write_bytes(path.read_bytes().replace(values, values[::-1]))
    with pytest.raises(CtptError, match=r"masked\.pt is damaged"):
        read_tensors(path)


def test_weights_of_an_edited_architecture_are_refused(vit, tmp_path):
    torch.save({**vit.state_dict(), "visual.VPT": torch.zeros(2, 128)}, tmp_path / "maple.pt")
    with pytest.raises(CtptError, match=r"visual\.VPT"):
        load_backbone("maple.pt")


@pytest.mark.parametrize(
    "vision",
    [
        (288, (1, 1, 1, 1), 10, None),
        (448, (1, 1, 1, 1), 16, None),
        (336, 2, 64, 14),
        (224, 1, 64, 32),
    ],
)
def test_each_backbone_runs_at_its_own_resolution(vision):
    torch.manual_seed(0)
    model = clip.model.CLIP(40, *vision, 77, 49408, 64, 1, 1).eval().requires_grad_(False)
    expected = literal.unit(model.encode_image(literal.centre_view(picture(0), vision[0])[None]))
    ours = Classifier(CLASSES, model, views=2).encode(picture(0))
    assert_close(ours[:, 0], expected, atol=1e-5, rtol=0)


def wrappings(state):
    """The ways in which people save a fine-tuned model."""
    beside = {
        "epoch": 3,
        "optimizer": {"state": {0: {"step": torch.tensor(3)}}},
        "loss": torch.ones(1),
    }
    for prefix in ("", "module.", "_orig_mod.module.", "model.clip."):
        named = {prefix + name: tensor for name, tensor in state.items()}
        yield named
        yield from (beside | {key: named} for key in ("model_state_dict", "state_dict", "mine"))
    yield {"model": state, "model_ema": {name: 0 * tensor for name, tensor in state.items()}}


def test_wrapped_weights_are_the_plain_ones(vit):
    expected = load_backbone(vit).fingerprint
    for content in wrappings(vit.state_dict()):
        torch.save(content, "tuned.pt")
        assert load_backbone("tuned.pt").fingerprint == expected


def test_weights_that_are_not_one_whole_model_are_refused_by_name(vit):
    state = vit.state_dict()
    cases = {
        r"head\.weight beside CLIP": {f"clip.{k}": v for k, v in state.items()}
        | {"head.weight": torch.ones(2)},
        r"lora\.up beside CLIP": {"state_dict": state, "lora": {"up": torch.ones(2, 2)}},
        "text_residual beside CLIP": {"model": state, "text_residual": torch.ones(5, 48)},
        "several models: student, teacher": {"student": state, "teacher": state},
        r"lacks ln_final\.bias": {k: v for k, v in state.items() if k != "ln_final.bias"},
        r"shape of visual\.proj": state | {"visual.proj": torch.ones(3, 3)},
        "no tensor named logit_scale": {"epoch": 3},
        "does not hold a CLIP model": vit,
    }
    for message, content in cases.items():
        torch.save(content, "wrong.pt")
        with pytest.raises(CtptError, match=message):
            load_backbone("wrong.pt")


@pytest.mark.parametrize("source", ["file", "module"])
def test_a_classifier_keeps_the_weights_that_it_was_built_from(vit, source):
    large = copy.deepcopy(vit)
    large.text_projection.mul_(1e6)  # so that fp16 falls back on the weights in fp32
    expected = Classifier(CLASSES, large, views=4)
    save_file(large.state_dict(), "a.safetensors")
    ours = Classifier(
        CLASSES, large if source == "module" else "a.safetensors", views=4, precision="fp16"
    )
    large.load_state_dict(tiny_clip(seed=1).state_dict())
    with open("a.safetensors", "r+b") as file:
        file.write(save(large.state_dict()))
    assert ours.weights == expected.weights
    assert_close(*(x.predict(picture(0))[0].log_probs for x in (ours, expected)), atol=1e-4, rtol=0)
