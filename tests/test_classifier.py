import copy
import pickle

import clip
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

from ctpt import Classifier, CtptError, Method, Tunable, load_backbone
from ctpt.errors import ImageError, NumericalError
from ctpt.methods.passes import KeptPass
from ctpt.methods.predictor import written_prompts
from ctpt.methods.registry import resolve
from ctpt.methods.tuning import PromptTuner
from ctpt.model.classes import ClassEncoder
from ctpt.model.hardware import Hardware
from support import (
    CLASSES,
    check_under_other_default_dtypes,
    picture,
    python,
    save_picture,
    tiny_clip,
)

IMAGES = [picture(seed) for seed in range(5)]


def answers(classifier, images=IMAGES):
    return torch.stack([prediction.log_probs for prediction in classifier.predict(images)])


def test_importing_ctpt_loads_nothing_heavy():
    program = "import sys, ctpt; print({'torch', 'dassl', 'yacs', 'clip'} & set(sys.modules))"
    assert python("-c", program).stdout == "set()\n"


def test_the_library_needs_neither_dassl_nor_yacs_nor_the_name_clip():
    program = "import sys, ctpt; ctpt.Classifier, ctpt.atfd, ctpt.ece; print(*sys.modules)"
    assert not {"dassl", "yacs", "clip"} & set(python("-c", program).stdout.split())


def test_a_prediction_is_the_same_from_paths_images_and_features(model, tmp_path):
    classifier = Classifier(CLASSES, model, views=12)
    path = save_picture(tmp_path / "a.png", 0)
    features = classifier.encode([path, str(path), picture(0)])
    assert (features.shape, features.dtype) == ((3, 12, 48), torch.float32)
    assert_close(features.norm(dim=-1), torch.ones(3, 12))
    (prediction,) = classifier.predict(path)
    assert_close(classifier.log_probs(features).exp(), prediction.probabilities.expand(3, -1))
    assert prediction.label == CLASSES[prediction.index]
    assert prediction.confidence == prediction.probabilities[prediction.index].item()
    assert prediction.confidence == prediction.probabilities.max().item()
    assert pickle.loads(pickle.dumps(prediction)).label == prediction.label


@pytest.mark.parametrize("method", ["zeroshot", "tpt", "ctpt"])
def test_answers_do_not_depend_on_order_or_batch(vit, method, monkeypatch):
    alone = torch.cat([answers(Classifier(CLASSES, vit, method, views=12), i) for i in IMAGES])
    monkeypatch.setattr(Hardware, "views_per_pass", lambda *_: 36)  # batches of 3, then 2
    together = Classifier(CLASSES, vit, method, views=12)
    assert_close(answers(together, reversed(IMAGES)).flip(0), alone, atol=1e-4, rtol=0)
    assert_close(answers(together, IMAGES[:1]), alone[:1], atol=1e-4, rtol=0)


def test_the_seed_changes_the_views_but_not_the_centre(vit):
    a, b, c = (Classifier(CLASSES, vit, views=4, seed=s).encode(IMAGES[0])[0] for s in (0, -1, 1))
    assert a.equal(b)
    assert a[0].equal(c[0])
    assert not a[1:].allclose(c[1:])


def test_no_images_give_no_predictions(vit):
    classifier = Classifier(CLASSES, vit, views=4)
    assert classifier.predict([]) == []
    assert classifier.log_probs(classifier.encode([])).shape == (0, 5)


def test_one_pixel_and_a_panorama(vit):
    images = [Image.new("RGB", size, "red") for size in [(1, 1), (30000, 3), (2, 9000)]]
    assert_close(answers(Classifier(CLASSES, vit, views=8), images).exp().sum(1), torch.ones(3))


@pytest.mark.parametrize("method", ["zeroshot", "ctpt"])
def test_repeated_names_stay_apart_and_tie(vit, method):
    classes = ["missile", *CLASSES, "missile"]
    log_probs = answers(Classifier(classes, vit, method, views=4))
    assert log_probs.shape == (5, 7)
    assert log_probs[:, 0].equal(log_probs[:, 6])


@pytest.mark.parametrize(
    "mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu", torch.bfloat16)]
)
def test_the_callers_torch_modes_change_nothing(vit, mode):
    expected = answers(Classifier(CLASSES, vit, views=8))
    with mode():
        classifier = Classifier(CLASSES, vit, views=8)
        inside = answers(classifier)
        from_features = classifier.log_probs(classifier.encode(IMAGES).clone())
    assert inside.equal(expected)
    assert answers(classifier).equal(expected)
    assert_close(from_features, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("precision", ["fp32", "mixed"])
def test_the_callers_default_dtype_changes_no_feature_or_answer(model, precision):
    def compute():
        classifier = Classifier(CLASSES, model, precision=precision, views=8)
        return classifier.encode(IMAGES), answers(classifier)

    check_under_other_default_dtypes(compute)


@pytest.mark.parametrize("method", ["static", "tda", "oga", "transclip", "stata", "joint"])
def test_the_callers_default_dtype_changes_no_calibrated_answer(vit, method):
    check_under_other_default_dtypes(
        lambda: answers(Classifier(CLASSES, vit, method).calibrate(IMAGES * 6, CLASSES * 6))
    )


def test_the_callers_matmul_precision_is_overridden_and_restored(vit):
    expected = answers(Classifier(CLASSES, vit, views=8))
    torch.set_float32_matmul_precision("medium")
    try:
        assert answers(Classifier(CLASSES, vit, views=8)).equal(expected)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("half", [False, True])
def test_a_loaded_model_and_the_random_state_are_left_unchanged(model, half):
    mine = copy.deepcopy(model).train().requires_grad_(True)
    if half:
        clip.model.convert_weights(mine)
    before, random_state = copy.deepcopy(mine.state_dict()), torch.get_rng_state()
    answers(Classifier(CLASSES, mine, views=8))
    assert_close(mine.state_dict(), before, atol=0, rtol=0)
    assert mine.training
    assert all(p.requires_grad and p.grad is None for p in mine.parameters())
    assert torch.get_rng_state().equal(random_state)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp16", 0.02), ("bf16", 0.2)])
def test_half_precision_encoders_stay_near_fp32(model, precision, tolerance):
    full, half = (Classifier(CLASSES, model, "zeroshot", precision=p) for p in ("fp32", precision))
    assert 0 < (answers(half) - answers(full)).square().mean().sqrt() < tolerance


def test_a_faint_gradient_does_not_underflow_in_fp16(vit):
    confident = copy.deepcopy(vit)
    confident.logit_scale.fill_(-4)  # the entropy is nearly flat, and its gradient under 1e-6
    views = Classifier(CLASSES, confident, views=1).encode(IMAGES[:1])
    steps = []
    for precision in ("fp32", "fp16"):
        backbone, settings = load_backbone(confident, precision=precision), resolve("tpt")
        encoder = ClassEncoder(backbone, *written_prompts(backbone, CLASSES, settings))
        tuner = PromptTuner(encoder, backbone.logit_scale, Method(), settings, KeptPass())
        with backbone.hardware.isolated():
            steps.append(tuner.tune(views, Tunable(encoder.start(), encoder)) - encoder.start())
    assert steps[0].abs().median() > 1e-3
    assert (steps[0].sign() == steps[1].sign()).float().mean() > 0.99


@pytest.mark.parametrize("layer", ["visual.conv1.weight", "text_projection"])
def test_an_overflow_is_redone_in_fp32(vit, layer):
    large = copy.deepcopy(vit)
    large.state_dict()[layer].mul_(1e6)
    full, half = (Classifier(CLASSES, large, views=4, precision=p) for p in ("fp32", "fp16"))
    assert_close(answers(half), answers(full), atol=1e-4, rtol=0)


def test_nan_is_an_error_never_a_prediction():
    broken = tiny_clip()
    broken.ln_final.bias[0] = torch.nan
    with pytest.raises(NumericalError):
        Classifier(CLASSES, broken, views=4).predict(IMAGES[0])


def test_stream_yields_an_error_where_predict_raises_it(vit):
    classifier, images = Classifier(CLASSES, vit, "zeroshot"), [IMAGES[0], "absent.jpg", IMAGES[1]]
    first, failure, last = classifier.stream(images)
    assert isinstance(failure, ImageError)
    assert_close(torch.stack([first.log_probs, last.log_probs]), answers(classifier, IMAGES[:2]))
    for call in (classifier.predict, classifier.encode):
        with pytest.raises(ImageError, match=r"absent\.jpg"):
            call(images)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"classes": ["cat"]}, "At least two classes"),
        ({"classes": "cat,dog"}, "list of names"),
        ({"classes": ["cat", " "]}, "Class 1"),
        ({"classes": [str(i) for i in range(100_001)]}, "100,000"),
        ({"method": "ctp"}, "Did you mean 'ctpt'"),
        ({"backbone": "ViT-B/17"}, "Did you mean 'ViT-B/16'"),
        ({"backbone": "weights/absent.pt"}, "No weights file"),
        ({"backbone": (None, None)}, "first value that clip.load returns"),
        ({"backbone": torch.nn.Linear(1, 1)}, "does not hold a CLIP model"),
        ({"prompt": "very " * 80}, "at most 77"),
        ({"prompt": "{} and {}"}, "more than once"),
        ({"prompt": "{}"}, "no words to tune"),
        ({"prompt": "absent.txt"}, "No such file"),
        ({"prompt": "prompts.csv"}, "looks like a file"),
        ({"prompt": "output/coop"}, "looks like a file"),
        ({"method": "promptalign"}, "ctpt.PromptAlign"),
        ({"method": "ctpt+tda"}, r"static\+tda"),
        ({"dataset": "ImageNetB"}, "Unknown benchmark"),
        ({"prompt": []}, "list of strings"),
        ({"lam": -1}, "lambda must be a number of at least 0"),
        ({"lam": 50, "method": "tpt"}, "no use for lambda"),
        ({"lr": float("nan")}, "lr must be"),
        ({"steps": 1.5}, "steps must be a whole number"),
        ({"views": 0}, "views must be a whole number from 1 to 4,096"),
        ({"keep": 10}, "keep must be a number from 0 to 1"),
        ({"augmix": "no"}, "True or False"),
        ({"precision": "fp17"}, "Did you mean 'fp16'"),
        ({"device": "cuda"}, "finds no GPU"),
        ({"device": "tpu"}, "Unknown device"),
    ],
)
def test_bad_settings_name_their_cause(vit, arguments, message):
    with pytest.raises(CtptError, match=message):
        Classifier(**{"classes": CLASSES, "backbone": vit, **arguments})


@pytest.mark.parametrize(
    "features", [torch.ones(4, 48), torch.ones(1, 4, 47), torch.full((1, 4, 48), torch.inf)]
)
def test_bad_features_are_refused(vit, features):
    with pytest.raises(CtptError, match="features"):
        Classifier(CLASSES, vit).log_probs(features)


def test_other_classes_need_another_classifier(vit):
    classifier = Classifier(CLASSES, vit, views=4)
    expected = [prediction.label for prediction in classifier.predict(IMAGES)]
    for name, advice in (("classes", "with_classes"), ("lam", "a new Classifier")):
        with pytest.raises(CtptError, match=advice):
            setattr(classifier, name, CLASSES[::-1])
    classifier.classes.reverse()
    other = classifier.with_classes(["oak", "elm"])
    assert [prediction.label for prediction in classifier.predict(IMAGES)] == expected
    assert other.backbone is classifier.backbone
    assert_close(answers(other), answers(Classifier(["oak", "elm"], vit, views=4)))


def test_a_file_of_prompts_stands_for_its_lines(vit, tmp_path):
    (tmp_path / "templates.txt").write_bytes(b"\xef\xbb\xbfa photo of a\r\n\r\nart of the {}.\r\n")
    for prompt in ("templates.txt", ["templates.txt"], tmp_path / "templates.txt"):
        assert Classifier(CLASSES, vit, prompt=prompt).settings.prompt == (
            "a photo of a",
            "art of the {}.",
        )


@pytest.mark.parametrize(
    "classes", [{"1": "dog", "0": "cat"}, {1: "dog", 0: "cat"}, {"dog": 1, "cat": 0}]
)
def test_a_label_map_gives_its_names_in_order(vit, classes):
    assert Classifier(classes, vit).classes == ["cat", "dog"]


def test_mixed_precision_rounds_neither_the_centre_nor_the_class_features(model, monkeypatch):
    full, mixed = (Classifier(CLASSES, model, views=4, precision=p) for p in ("fp32", "mixed"))
    if mixed.backbone.hardware.precision != "mixed":
        pytest.skip("this CPU has no fast bf16")
    exact, ours = full.encode(IMAGES), mixed.encode(IMAGES)
    assert_close(ours[:, 0], exact[:, 0])
    assert 1e-5 < (ours - exact)[:, 1:].abs().max() < 0.02
    for method in ("zero", "static"):  # Neither has a gradient from views, which would be in bf16.
        pair = [Classifier(CLASSES, x.backbone, method, views=4) for x in (full, mixed)]
        assert pair[0].log_probs(exact).equal(pair[1].log_probs(exact))
    monkeypatch.setattr("ctpt.model.hardware._has_fast_bf16", lambda _: False)
    assert Classifier(CLASSES, model, views=4, precision="mixed").encode(IMAGES).equal(exact)


def test_one_view_needs_none_of_the_slow_imports(weights):
    program = (
        "import sys, ctpt, PIL.Image; ctpt.Classifier(['a', 'b'], sys.argv[1], 'static')"
        ".predict(PIL.Image.new('RGB', (9, 9))); print(*sys.modules)"
    )
    imported = set(python("-c", program, weights).stdout.split())
    assert not {"torchvision", "torch._dynamo", "sympy"} & imported
