"""The examples in the docs run, with the tiny model in the place of every backbone."""

import re
import shlex
from argparse import ArgumentParser
from importlib import import_module
from inspect import signature
from pathlib import Path

import clip
import pytest
import torch

import ctpt
from ctpt.experiments.config import _flatten
from ctpt.experiments.options import added_options
from ctpt.methods.registry import METHODS
from support import REPO, code_blocks, commands, peer, save_picture

PAGES = [REPO / "README.md", *sorted((REPO / "docs").glob("*.md"))]


@pytest.fixture
def _newcomer(vit, weights, root, monkeypatch):
    for i in (1, 2):
        save_picture(Path("photos", f"{i}.jpg"), i)
    for seed, name in enumerate(
        ["new", *(f"labelled/{x}" for x in ("cat", "dog", "horse", "other"))]
    ):
        save_picture(Path(name, "1.jpg"), 10 + seed)
    Path("names.txt").write_text("cat\ndog\n")
    monkeypatch.setenv("DATA", str(root))
    monkeypatch.setattr("ctpt.model.loaders.catalogue.fetch", lambda _: weights)
    monkeypatch.setattr("ctpt.methods.registry.METHODS", dict(METHODS))
    loaded = vit, clip.clip._transform(32)
    monkeypatch.setattr(clip, "load", lambda *_, **__: loaded)
    monkeypatch.setattr("open_clip.create_model_from_pretrained", lambda *_: loaded)


@pytest.mark.usefixtures("_newcomer")
@pytest.mark.parametrize(
    "page", ["README.md", "docs/python.md", "docs/methods.md", "docs/guide.md", "docs/forks.md"]
)
def test_python_examples(page, capsys):
    class TptModel:
        def get_text_features(self):
            return torch.eye(3)

    names = {"model": TptModel(), "loss": 0, "confidences": [0.75], "correct": [True]}
    for block in code_blocks(page, "python"):
        exec(block, names)
    expected = {"docs/forks.md": "ECE 25.00%\n"}.get(page, "(cat|dog|horse|other) ")
    assert re.match(expected, capsys.readouterr().out)


@pytest.mark.usefixtures("_newcomer")
def test_command_examples(cli, root):
    outputs = []
    for command in commands("docs/options.md"):
        match shlex.split(command.replace("$DATA", str(root))):
            case ["ctpt", *arguments]:
                pass
            case ["python", "train.py", *rest]:
                arguments = ["run", *rest]
            case ["bash", "scripts/ctpt.sh", dataset, backbone, *rest]:
                arguments = ["run", "--dataset", dataset, "--config-file", backbone, *rest]
            case _:
                pytest.fail(command)
        outputs.append(cli(*arguments).out)
    assert ["confidence" in output for output in outputs] == [True] * 6
    assert len(list(Path("output").rglob("results.json"))) == 2  # three commands are one run


@pytest.mark.usefixtures("_newcomer")
def test_the_guides_commands(cli):
    outputs = [cli(*shlex.split(command)[1:]).out for command in commands("docs/guide.md")]
    assert "A threshold of" in outputs[1]
    assert Path("answers.csv").read_text().splitlines()[1].startswith("new/1.jpg,")


def test_every_option_flag_and_argument_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    wanted = [*_flatten(added_options()), *signature(ctpt.Classifier).parameters, *METHODS]
    for command in ("run", "predict"):
        import_module(f"ctpt.cli.{command}").add_arguments(parser := ArgumentParser(add_help=False))
        wanted += parser._option_string_actions
    assert [name for name in wanted if not re.search(f"`{re.escape(name)}[` ]", text)] == []


@pytest.mark.parametrize("name", ["TPT", "C-TPT"])
def test_every_flag_of_tpt_classification_is_mapped(name):
    flags = re.findall(r"'(--?[\w-]+)'", (peer(name) / "tpt_classification.py").read_text())
    page = (REPO / "docs" / "forks.md").read_text()
    assert len(flags) > 15
    assert [flag for flag in flags if f"`{flag}" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
