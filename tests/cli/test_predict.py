"""`ctpt predict`."""

import json
from pathlib import Path

import pytest

from ctpt import Classifier
from ctpt.cli import COMMANDS
from ctpt.names.wordnet import imagenet_names
from support import python, save_picture
from support_inputs import deny_listing

NAMES = ["cat", "=1+1", "a|b {} 100%", "東京", "007"]


@pytest.fixture
def photos():
    return [str(save_picture(Path("photos", f"{i} é.png"), i)) for i in range(3)]


@pytest.fixture
def predict(cli, weights, photos):
    defaults = ["--classes", ", ".join(NAMES), "--backbone", weights, "--views", 4]
    return lambda *args, **options: cli("predict", *defaults, *args, **options)


def test_the_table_and_the_json_hold_the_classifiers_answers(predict, photos, vit):
    expected = Classifier(NAMES, vit, views=4).predict(photos)
    table = predict("photos")
    assert table.err == ""  # which is no terminal, and so gets no bar
    for line, path, answer in zip(table.out.splitlines()[2:], photos, expected, strict=True):
        assert line.split() == f"{path} {answer.label} {answer.confidence:.1%}".split()
    rows = json.loads(predict(*photos, "--json", "--top-k", 9).out)
    for row, answer in zip(rows, expected, strict=True):
        assert (row["label"], row["confidence"]) == (answer.label, pytest.approx(answer.confidence))
        ranked = answer.probabilities.argsort(descending=True).tolist()
        assert [entry["label"] for entry in row["top"]] == [NAMES[i] for i in ranked]
    assert all(f"  {name}  " in predict("photos", "--top-k", 5).out for name in NAMES)


def test_it_abstains_under_the_threshold(predict):
    confidences = [row["confidence"] for row in json.loads(predict("photos", "--json").out)]
    threshold = sorted(confidences)[1]
    rows = json.loads(predict("photos", "--json", "--threshold", threshold).out)
    assert [row["label"] is None for row in rows] == [c < threshold for c in confidences]
    for top_k in (1, 2):
        table = predict("photos", "--threshold", threshold, "--top-k", top_k).out
        assert table.count("(abstained)") == 1


def test_a_file_of_names_as_people_save_it(predict):
    Path("names.txt").write_bytes(("\ufeff" + " \r\n\r\n".join(NAMES)).encode())
    arguments = ["photos", "--json", "--top-k", 5]
    assert predict(*arguments, "--classes", "names.txt").out == predict(*arguments).out


def test_an_unreadable_image_is_named_and_the_rest_go_on(predict, photos):
    Path(photos[1]).write_bytes(b"broken")
    output = predict("photos", "--json", status=1)
    assert [row["path"] for row in json.loads(output.out)] == photos[::2]
    assert photos[1] in output.err
    assert "1 of 3 images were unreadable" in output.err


def test_a_folder_that_cannot_be_listed_is_named_and_the_rest_go_on(predict, photos, monkeypatch):
    save_picture(Path("photos", "locked", "a.png"), 0)
    deny_listing(monkeypatch, "photos/locked")
    output = predict("photos", "--json", status=1)
    assert [row["path"] for row in json.loads(output.out)] == photos
    assert "Cannot list the folder photos/locked" in output.err


def test_other_files_are_counted_and_no_image_is_answered_twice(predict, photos):
    for name in ("a.DNG", "b.dng", "c.mov", "d", ".DS_Store"):
        Path("photos", name).touch()
    Path("photos", "up").symlink_to("..")
    output = predict("photos", photos[0], "--json")
    assert [row["path"] for row in json.loads(output.out)] == photos
    assert "4 files (2 .dng, 1 .mov, 1 without extension) in photos" in output.err
    assert "1 repeated image" in output.err


def test_a_repeated_name_does_not_split_the_confidence(predict):
    repeated, plain = (
        json.loads(predict("photos", "--json", "--top-k", 9, "--classes", classes).out)
        for classes in ("hot dog,Hot_Dog,hot  dog,cat", "hot dog,cat")
    )
    for row, expected in zip(repeated, plain, strict=True):
        assert row["confidence"] == expected["confidence"]
        assert row["index"] == {"hot dog": 0, "cat": 3}[expected["label"]]
        assert {entry["label"]: entry["index"] for entry in row["top"]} == {"hot dog": 0, "cat": 3}


def test_imagenets_names(predict, photos):
    names = list(imagenet_names().values())
    Path("names.txt").write_text("\n".join(names))
    flags = ["--classes", "names.txt", "--method", "zeroshot", "--top-k", 1000, "--json"]
    (row,) = json.loads(predict(photos[0], *flags).out)
    assert sorted(entry["label"] for entry in row["top"]) == sorted(set(names))
    assert all(names[entry["index"]] == entry["label"] for entry in row["top"])


def test_control_characters_in_a_file_name_stay_text(predict):
    save_picture(Path("odd", "a\n\x1b[31m.png"), 0)
    assert predict("odd").out.splitlines()[2].startswith(r"odd/a\n\x1b[31m.png")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent"], "No such image or folder: absent"),
        (["photos", "--classes", "names.txt"], "No such file of class names"),
        (["photos", "--classes", "cat"], "At least two classes"),
        (["photos", "--threshold", 60], "--threshold must be a number from 0 to 1"),
        (["photos", "--top-k", 0], "--top-k must be"),
    ],
)
def test_bad_arguments_name_their_cause(predict, arguments, message):
    output = predict(*arguments, status=1)
    assert (output.out, output.err.count("\n")) == ("", 1)
    assert message in output.err


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)])
def test_help_does_not_wait_for_torch(command):
    done = python("-X", "importtime", "-m", "ctpt", *command, "--help")
    assert done.stdout.startswith("usage: ctpt")
    assert "torch" not in done.stderr.split()
