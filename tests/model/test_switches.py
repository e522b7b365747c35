"""What we ask of torch, and the state that we leave it in."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from ctpt import Classifier, CtptError, PromptAlign, load_backbone
from ctpt.methods.registry import METHODS
from ctpt.model import switches
from ctpt.model.hardware import Hardware
from ctpt.model.kernels import onednn
from ctpt.model.learned import LearnedPrompt
from ctpt.model.weights import save_tensors
from ctpt.notes import note
from ctpt.training.loop import Objective, step
from support import CLASSES, picture
from support_training import new_model, random_batch


class NoBatchedOuterProduct(TorchDispatchMode):
    """On CUDA, torch would send one to Triton, which needs a C compiler."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        assert not (function is torch.ops.aten.bmm.default and args[0].shape[2] == 1)
        return function(*args, **(kwargs or {}))


@pytest.fixture
def _plain(monkeypatch):
    monkeypatch.setattr(Hardware, "onednn", False)


@pytest.mark.usefixtures("_plain")
@pytest.mark.parametrize("views", [1, 8])
@pytest.mark.parametrize("method", METHODS)
def test_no_method_takes_a_batched_outer_product(vit, method, views):
    classifier = Classifier(CLASSES, vit, method, views=views)
    for count in (1, 2):
        with NoBatchedOuterProduct():
            assert len(classifier.predict([picture(0)] * count)) == count


@pytest.mark.usefixtures("_plain")
@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("family", ["CoOp", "CoCoOp", "MaPLe"])
def test_no_trainer_takes_a_batched_outer_product(vit, family, size):
    model = new_model(family, vit)
    optimiser = torch.optim.SGD(model.learner.parameters(), 0.1)
    with NoBatchedOuterProduct():
        assert step(Objective(model, 1), optimiser, random_batch(0, size)).isfinite().all()
        if family == "MaPLe":
            given = {"checkpoint": LearnedPrompt.of(model), "statistics": [picture(1)]}
            PromptAlign(CLASSES, model.backbone, views=size, **given).predict(picture(0))


@pytest.mark.parametrize("budget", [1 << 30, 1])
def test_the_text_encoder_never_attends_through_cudnn(vit, budget, monkeypatch):
    features, allowed = torch.randn(2, 4, 48), []
    backbone, attention = load_backbone(vit), F.scaled_dot_product_attention
    monkeypatch.setattr(Hardware, "graph_bytes", lambda _: budget)
    monkeypatch.setattr(
        F,
        "scaled_dot_product_attention",
        lambda *args: allowed.append(torch.backends.cuda.cudnn_sdp_enabled()) or attention(*args),
    )
    before = torch.backends.cuda.cudnn_sdp_enabled()
    Classifier(CLASSES, backbone).log_probs(features)
    assert set(allowed) == {False}
    assert torch.backends.cuda.cudnn_sdp_enabled() == before


def test_threads_that_overlap_leave_the_callers_tf32_as_it_was():
    hardware, inside, first_left = Hardware.select("cpu"), threading.Event(), threading.Event()
    seen = []

    def second():
        with hardware.isolated():
            inside.set()
            first_left.wait()
            seen.append(torch.ones(1, 1).add(2**-12).expand(64, 64).matmul(torch.eye(64))[0, 0])

    torch.set_float32_matmul_precision("medium")
    try:
        with hardware.isolated():
            (thread := threading.Thread(target=second)).start()
            inside.wait()
        first_left.set()
        thread.join()
        assert seen == [1 + 2**-12]
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")


def test_a_switch_that_followed_the_global_one_goes_on_following_it():
    torch.backends.cuda.matmul.fp32_precision = "none"
    with torch.backends.flags(fp32_precision="tf32"), switches.exact_products:
        assert torch.backends.cuda.matmul.fp32_precision == "ieee"
    assert torch.backends.cuda.matmul.fp32_precision == "none"


def test_one_classifier_serves_several_threads(vit):
    classifier, images = Classifier(CLASSES, vit, views=8), [picture(seed) for seed in range(12)]
    expected = [classifier.predict(image)[0].log_probs for image in images]
    with ThreadPoolExecutor(4) as pool:
        assert_close([x[0].log_probs for x in pool.map(classifier.predict, images)], expected)


@pytest.mark.parametrize("broken", ["gone", "other arguments", "other result"])
@pytest.mark.parametrize("call", ["_linear_pointwise", "_reorder_convolution_weight"])
def test_plain_torch_takes_over_from_changed_private_calls(resnet, call, broken, monkeypatch):
    expected = Classifier(CLASSES, resnet, views=4).predict(picture(0))[0].log_probs

    def changed(x, *_):
        if broken == "other arguments":
            raise RuntimeError("unknown argument")
        return x + 1

    changed.default = changed.binary = changed
    monkeypatch.setattr(torch.ops.mkldnn, call, None if broken == "gone" else changed)
    monkeypatch.setattr(onednn, "works", onednn.works.__wrapped__)
    assert not Hardware.select("cpu").onednn
    ours = Classifier(CLASSES, resnet, views=4).predict(picture(0))[0].log_probs
    assert_close(ours, expected, atol=1e-3, rtol=0)


@pytest.fixture
def card(monkeypatch):
    def pretend(capability, starts=True):
        built = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
        monkeypatch.setattr(torch.version, "cuda", "13.0")
        answers = {"is_available": starts, "device_count": 1, "current_device": 0}
        answers |= {"get_arch_list": built, "get_device_capability": capability}
        for name, answer in (answers | {"get_device_name": "card"}).items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)

    return pretend


@pytest.mark.parametrize("capability", [(6, 1), (7, 0)])
def test_a_card_without_kernels_is_told_what_to_install(card, capability):
    card(capability)
    with pytest.raises(CtptError, match=r"no kernels for the card.*pip install.*cu126"):
        Hardware.select()


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (9, 0), (12, 1), (13, 0)])
def test_a_card_with_kernels_is_used(card, capability):
    card(capability)
    assert Hardware.select() == Hardware(torch.device("cuda", 0), "fp16")


def test_an_old_driver_is_announced(card, capsys):
    note.cache_clear()
    card((8, 0), starts=False)
    assert Hardware.select().device.type == "cpu"
    assert "cu126" in capsys.readouterr().err
    with pytest.raises(CtptError, match="needs 580"):
        Hardware.select("cuda")


def test_saved_tensors_are_all_on_the_cpu(tmp_path):
    class OnCard(torch.Tensor):
        def cpu(self):
            return copy.copy(self).as_subclass(torch.Tensor)

    tensor = torch.ones(2).as_subclass(OnCard)
    save_tensors(tmp_path / "a.pt", {"optimizer": {"state": {0: {"step": tensor}}}, "b": [tensor]})
    content = torch.load(tmp_path / "a.pt", weights_only=True)  # which refuses any subclass
    assert type(content["optimizer"]["state"][0]["step"]) is type(content["b"][0]) is torch.Tensor
