"""The path that a GPU takes: checked without one where that can be done, and on one if present."""

from dataclasses import replace

import pytest
import torch
from ctpt.datasets import DEMO
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ctpt import Classifier, Evidence, load_backbone
from ctpt.errors import ImageError
from ctpt.images.cache import FeatureStore
from ctpt.images.crops import crop_together
from ctpt.images.encoder import view_features
from ctpt.images.views import ViewMaker, render
from ctpt.methods.passes import KeptPass
from ctpt.methods.predictor import written_prompts
from ctpt.methods.registry import METHODS, find_method, resolve
from ctpt.methods.tuning import PromptTuner
from ctpt.model.classes import ClassEncoder
from ctpt.model.hardware import Hardware
from ctpt.model.transfer import download
from support import CLASSES, picture, read_results

IMAGES = [picture(seed) for seed in range(6)]


def log_probs(classifier, images=IMAGES):
    return torch.stack([prediction.log_probs for prediction in classifier.predict(images)])


def on_meta(thing):
    """`thing`, with all its tensors moved to the device that holds no data."""
    if isinstance(thing, torch.Tensor):
        return thing.to("meta")
    if isinstance(thing, tuple):
        return thing
    if isinstance(thing, list):
        return [on_meta(item) for item in thing]
    if isinstance(thing, Hardware):
        return replace(thing, device=torch.device("meta"))
    if type(thing).__module__.startswith("ctpt") and not hasattr(thing, "__dataclass_fields__"):
        vars(thing).update({name: on_meta(value) for name, value in vars(thing).items()})
    return thing


class OneDevice(TorchDispatchMode):
    """Counts the calls, and fails one that mixes devices as CUDA would."""

    calls = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        tensors = [x for x in tree_leaves((args, kwargs)) if torch.is_tensor(x) and x.ndim]
        assert len({x.device for x in tensors}) <= 1, function
        self.calls += 1
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    "method", ["ctpt", "atpt+sals", "otpt+ecots", "static+zero", "rtpt", "tps", "mta"]
)
def test_encoding_tuning_and_reading_out_never_wait_for_the_device(model, method, monkeypatch):
    """Reading any value back from the meta device raises, so this proves that none is read."""
    monkeypatch.setattr(Hardware, "onednn", False)
    monkeypatch.setattr(Hardware, "isolated", lambda _: torch.no_grad())
    backbone, settings = on_meta(load_backbone(model, precision="fp16")), resolve(method, views=8)
    _, chosen = find_method(method)
    plans = [ViewMaker(backbone.preprocessing.size, 8, True, 0).plan(x) for x in IMAGES[:2]]
    on_cpu = load_backbone(model, precision="fp16")
    encoder = on_meta(ClassEncoder(on_cpu, *written_prompts(on_cpu, CLASSES, settings)))
    tuner = PromptTuner(encoder, backbone.logit_scale, chosen, settings, KeptPass())
    with torch.no_grad(), OneDevice():
        views = view_features(backbone, plans)
        classes = tuner.tuned_features(views, views[:, 0]), tuner.initial_features(views[:, 0])
        evidence = Evidence(views, *(x[None] for x in classes), 25, options=settings.options)
        logits = chosen.readout(evidence) if chosen.readout else evidence.tuned[:, 0]
    assert (logits.device.type, logits.shape) == ("meta", (2, 5))


@pytest.fixture
def queued(monkeypatch):
    """A device that the host runs ahead of. The list notes each batch's start and each wait."""
    events = []

    def download(rows):
        events.append("start")
        return lambda: events.append("wait") or rows

    monkeypatch.setattr(Hardware, "queues", True)
    monkeypatch.setattr(Hardware, "views_per_pass", lambda *_: 8)
    monkeypatch.setattr("ctpt.model.overflow.download", download)
    return events


def test_the_next_batch_is_queued_before_the_host_waits(model, queued):
    classifier = Classifier(CLASSES, model, views=4)
    answers = list(classifier.stream([*IMAGES[:2], b"no", b"images", *IMAGES[2:]]))
    assert queued == ["start", "wait", "start", "start", "wait", "wait"]
    assert [isinstance(answer, ImageError) for answer in answers] == [0, 0, 1, 1, 0, 0, 0, 0]
    ours = torch.stack([answer.log_probs for answer in answers[:2] + answers[4:]])
    assert_close(ours, classifier.log_probs(classifier.encode(IMAGES)), atol=1e-4, rtol=0)


@pytest.mark.parametrize("method", ["tda", "joint"])
def test_a_stream_or_a_set_is_encoded_ahead_too(model, queued, method):
    Classifier(CLASSES, model, method).predict(IMAGES * 2)
    assert queued == ["start", "start", "wait", "wait"]


def test_filling_the_cache_adds_no_wait_before_the_next_batch(model, queued, monkeypatch):
    classifier = Classifier(CLASSES, model, views=4, cache=True)
    classifier.predict(IMAGES[1])
    queued.clear()
    put = FeatureStore.put
    monkeypatch.setattr(FeatureStore, "put", lambda *args: queued.append("put") or put(*args))
    first = log_probs(classifier, IMAGES[:4])
    assert queued == ["start", "start", "wait", "put", "wait", "put", "put"]
    monkeypatch.delattr("ctpt.images.encoder.view_features")
    assert log_probs(classifier, IMAGES[:4]).equal(first)


def test_a_live_source_is_answered_before_it_is_asked_again(model, queued):
    list(Classifier(CLASSES, model, views=4).stream(image for image in IMAGES[:2]))
    assert queued == ["start", "wait", "start", "wait"]


@pytest.mark.cuda
def test_a_download_waits_for_no_later_work():
    wait = download(torch.arange(3, device="cuda"))
    torch.cuda._sleep(2_000_000_000)
    assert wait().tolist() == [0, 1, 2]
    assert not torch.cuda.current_stream().query()


def test_more_views_add_no_calls_to_the_device():
    counts = []
    for views in (64, 256):
        plan = ViewMaker(32, views, False, 0).plan(IMAGES[0])
        with OneDevice() as mode:
            render([plan], torch.device("meta"), 512)
        counts.append(mode.calls)
    assert counts[0] == counts[1] < 150


def test_the_gpus_kernels_give_the_cpus_answers(model, monkeypatch):
    expected = Classifier(CLASSES, model, views=16, augmix=False).encode(IMAGES)
    monkeypatch.setattr(Hardware, "onednn", False)
    monkeypatch.setattr(Hardware, "views_per_pass", lambda *_: 512)
    monkeypatch.setattr("ctpt.images.crops.crop_each", crop_together)
    ours = Classifier(CLASSES, model, views=16, augmix=False).encode(IMAGES)
    assert (ours * expected).sum(-1).min() > 0.9999


def test_batches_follow_free_memory(monkeypatch):
    card = Hardware(torch.device("cuda", 0), "fp16")
    for gigabytes, views in ((2, 32), (7, 112), (78, 512)):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _, n=gigabytes: (n << 30, 0))
        assert card.views_per_pass(224) == views
        assert card.views_per_pass(448) == views // 4
        assert card.graph_bytes() == (gigabytes << 30) // 3


def test_each_rank_takes_its_own_gpu_in_fp16(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_90"])
    monkeypatch.setenv("LOCAL_RANK", "3")
    assert Hardware.select() == Hardware(torch.device("cuda", 3), "fp16")


@pytest.mark.cuda
def test_views_made_on_the_gpu_are_the_cpus():
    plans = [ViewMaker(224, 32, True, 0).plan(picture(seed, (500, 375))) for seed in range(2)]
    ours, expected = (render(plans, torch.device(d), 64).cpu() for d in ("cuda", "cpu"))
    assert (ours - expected).abs().mean() < 0.2


@pytest.mark.cuda
@pytest.mark.parametrize("method", METHODS)
def test_fp32_on_the_gpu_is_the_cpus(model, method):
    cpu, gpu = (
        Classifier(CLASSES, model, method, device=d, precision="fp32") for d in ("cpu", "cuda")
    )
    features = gpu.encode(IMAGES)
    assert_close(features[:, 0], cpu.encode(IMAGES)[:, 0], atol=1e-5, rtol=0)
    assert_close(gpu.log_probs(features), cpu.log_probs(features), atol=2e-3, rtol=0)


@pytest.mark.cuda
@pytest.mark.weights
@pytest.mark.parametrize("backbone", ["RN50", "ViT-B/16"])
@pytest.mark.parametrize(("method", "tolerance"), [("zeroshot", 0.03), ("ctpt", 0.15)])
def test_fp16_stays_near_fp32(backbone, method, tolerance):
    paths = sorted(DEMO.glob("*/*.jpg"))
    classes = [path.parent.name for path in paths]
    half, full = (Classifier(classes, backbone, method, precision=p) for p in ("fp16", "fp32"))
    assert (log_probs(half, paths) - log_probs(full, paths)).square().mean().sqrt() < tolerance


@pytest.mark.cuda
@pytest.mark.weights
def test_imagenet_fits_an_eight_gigabyte_card(monkeypatch):
    from open_clip import IMAGENET_CLASSNAMES

    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (7 << 30, 8 << 30))
    torch.cuda.reset_peak_memory_stats()
    Classifier(IMAGENET_CLASSNAMES, "ViT-B/16").predict(IMAGES)
    assert torch.cuda.max_memory_allocated() < 6 << 30


@pytest.mark.cuda
@pytest.mark.parametrize("trainer", ["CTPT", "CoOpCTPT", "CoCoOpCTPT", "MaPLeCTPT", "SwapPrompt"])
def test_trainers_run_on_the_gpu(cli, run_args, tmp_path, trainer):
    cli(*run_args, "--trainer", trainer, "OPTIM.MAX_EPOCH", 1, "TRAINER.MAPLE.PROMPT_DEPTH", 2)
    results = read_results(tmp_path / "out")
    assert (results["device"], results["settings"]["precision"]) == ("cuda:0", "fp16")
