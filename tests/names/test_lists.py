"""Lists of class names, as people type and save them."""

import json
from pathlib import Path

import pytest

from ctpt import CtptError
from ctpt.files import read_text
from ctpt.names import class_names
from ctpt.names.wordnet import imagenet_names
from support import shared

NAMES = ["cat", "sea lion", "dog"]


def read(text, name="names.txt"):
    Path(name).write_bytes(text.encode())
    return class_names(name)


@pytest.mark.parametrize(
    "text",
    [
        "cat\rsea  lion\rdog",
        "cat, sea lion, dog\n",
        "cat;sea lion;dog\n",
        "# My classes\n- cat\n- sea lion\n- dog\n",
        "```\ncat\nsea\xa0lion\ndog\n```\n",
        '"cat",\n"sea lion",\n"dog"\n',
        "Class name\ncat\nsea lion\ndog\n",
        "Animals:\ncat\nsea lion\ndog\n",
        "0 cat\n1 sea lion\n2 dog\n",
        "id name\n1 cat\n2 sea lion\n3 dog\n",
        "3. dog\n1. cat\n2. sea lion\n",
        "1) cat\n2) sea lion\n3) dog\n",
        "4: cat\n17: sea lion\n18: dog\n",
        "0: 'cat',\n1: 'sea lion',\n2: 'dog',\n",
        "0 - cat\n1 - sea lion\n2 - dog\n",
        "cat 0\nsea lion 1\ndog 2\n",
        "cat: 0\ndog: 2\nsea lion: 1\n",
        "0,cat\n1,sea lion\n2,dog\n",
        "cat, 0\nsea lion, 1\ndog, 2\n",
        'id\tname\r\n1\tcat\r\n2\t"sea lion"\r\n3\tdog\r\n',
        "1 001.cat\n2 002.sea lion\n3 003.dog\n",
        "n00000003 cat\nn00000002 sea lion\nn00000001 dog\n",
        "0 n00000003 cat\n1 n00000002 sea lion\n2 n00000001 dog\n",
        "n00000003 1 cat\nn00000002 2 sea lion\nn00000001 3 dog\n",
        "/m/01yrx,cat\n/m/0gd36,sea lion\n/m/0bt9lr,dog\n",
        "c=cat\nsl=sea lion\nd=dog\n",
        "['cat', 'sea lion', 'dog']",
        "['cat' 'sea lion' 'dog']",
        'CLASSES = (\n    "cat",  # small\n    "sea lion",\n    "dog",\n)\n',
        "{0: 'cat',\n 1: 'sea lion',\n 2: \"dog\"}",
        "".join(f"item {{\n id: {i}\n name: '{x}'\n}}\n" for i, x in enumerate(NAMES, 1)),
    ],
)
def test_text_files(text):
    assert read(text) == NAMES


@pytest.mark.parametrize(
    "text",
    [
        "label\ncat\nsea lion\ndog\n",
        "0\ncat\nsea lion\ndog\n",
        ",0\n0,cat\n1,sea lion\n2,dog\n",
        "ClassId,SignName\n0,cat\n1,sea lion\n2,dog\n",
        "Nummer;Tier\n10;dog\n1;cat\n2;sea lion\n",
        "Export, 2 May\n\nname;id;family\ncat;1;Felidae\nsea lion;2;Otariidae\ndog;3;Canidae\n;;",
        "sep=,\nname,count\ncat,30\nsea lion,2\ndog,10\n",
        "code,meaning\nc,cat\nsl,sea lion\nd,dog\n",
        "label,class name,\n0,cat,\n1,sea lion,\n2,dog,\n",
    ],
)
def test_tables(text):
    assert read(text, "names.CSV") == NAMES


@pytest.mark.parametrize(
    "content",
    [
        NAMES,
        {"10": "dog", "1": "cat", "2": "sea lion"},
        {"dog": 2, "cat": 0, "sea lion": 1},
        {"c": "cat", "sl": "sea lion", "d": "dog"},
        {str(i): [f"n0000000{i}", name] for i, name in enumerate(NAMES)},
        {str(i): {"name": name, "colour": "red"} for i, name in enumerate(NAMES)},
        {"model_type": "vit", "id2label": dict(enumerate(NAMES))},
        {"categories": [{"supercategory": "a", "id": i, "name": x} for i, x in enumerate(NAMES)]},
    ],
)
def test_json(content):
    assert read(json.dumps(content, indent="\t"), "names.json") == NAMES


def test_yaml_keeps_words_as_they_are_written():
    assert read("nc: 2\nnames:\n  1: yes\n  0: no\n", "data.yaml") == ["no", "yes"]


@pytest.mark.parametrize(
    "value",
    [
        "cat, sea lion,dog,",
        "[cat, sea lion, dog]",
        "['cat', 'sea lion', 'dog']",
        '"cat","sea lion","dog"',
        "0=cat,2=dog,1=sea lion",
        "cat\nsea lion\ndog",
    ],
)
def test_names_on_the_command_line(value):
    assert class_names(value) == NAMES


@pytest.mark.parametrize(
    "names",
    [
        ["0", "1", "2"],
        ["1 star", "2 stars", "3 stars"],
        ["grade 1", "grade 2"],
        ["2012 Audi TT", "2007 BMW 6 Series"],
        ["707-320", "727-200", "A300B4"],
        ["Boeing 737", "Airbus 320"],
        ["4:3", "16:9"],
        ["1.5 litre bottle", "0.5 litre can"],
        ["Apple: scab", "Apple: healthy"],
        ["tench, Tinca tinca", "goldfish, Carassius auratus"],
        ['12" pizza', "potter's wheel", "#2 pencil", "none", "label", "crane (bird)", "7 up"],
    ],
)
def test_names_that_only_look_like_ids_are_kept(names):
    assert read("\n".join(names)) == names


def test_wordnet_ids():
    assert read("n02123045 tabby, tabby cat\nn03773504 missile") == ["tabby, tabby cat", "missile"]
    assert read("n02123045\nn02084071\n") == ["tabby cat", "dog"]


def test_the_benchmarks_names_read_as_they_are():
    names = list(imagenet_names().values())
    assert read("\n".join(names)) == names
    assert read("".join(f"{i} {name}\n" for i, name in enumerate(names))) == names
    assert class_names(str(shared("splits", "imagenet", "classnames.txt"))) == names
    for path in shared("splits").glob("*/split_zhou_*.json"):
        names = sorted({name for _, _, name in json.loads(path.read_text())["test"]})
        assert read("\n".join(names)) == names


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "", "holds no class names"),
        ("a.txt", "cat\n#N/A\ndog", "line 2: '#N/A' stands for a missing name"),
        ("a.txt", "cat\x00\ndog", "line 1.*control character"),
        ("a.txt", "5 euro note\n10 dollar bill", "is the number in '5 euro note' an id"),
        ("a.txt", "mel: melanoma\nnv: mole", "is 'mel' in 'mel: melanoma' an id"),
        ("a.txt", "0: cat\n1: dog\nhorse", "'horse' lacks the id"),
        ("a.txt", "['cat',\n'dog',", "looks like code"),
        ("a.txt", "n99999999\nn02123045", "n99999999 is not one of ImageNet's"),
        ("a.csv", "cat,animal\noak,plant", "several columns of text"),
        ("a.csv", "id,name\n0,cat\n1,\n2,dog", "line 3: the class name is missing"),
        ("a.csv", "id,name\n0,cat\n0,dog", "line 3: the id 0 is given twice"),
        ("a.csv", "id,name\n0,cat\n1,dog, big", "line 3 has too many cells"),
        ("a.csv", "id,name\n0,\n1,", "has ids, but no names"),
        ("a.csv", "id\n0\n1", "has ids, but no names"),
        ("a.txt", "\x1b[32mcat\x1b[0m\ndog", "line 1.*control character"),
        ("a.csv", "id,name\n", "no class names"),
        ("a.json", '{"0": "cat", "1": null}', "key 1: the class name is missing"),
        ("a.json", '{"0": "cat", "0": "dog"}', "one key twice"),
        ("a.json", '{"0": "cat", "1": "dog", "by": "me"}', "'by' is not an id"),
        ("a.json", '{"0": "LABEL_0", "1": "LABEL_1"}', "stands for a missing name"),
        ("a.json", '{"0": "cat", "1": "do', "not a list or map"),
    ],
)
def test_what_is_no_name_is_refused(name, text, message):
    with pytest.raises(CtptError, match=f"{name}.*{message}") as error:
        read(text, name)
    assert "\n" not in str(error.value)


def test_a_header_is_announced(capsys):
    assert read("label\nbottle\ncap", "parts.txt") == ["bottle", "cap"]
    assert "parts.txt, line 1: 'label' is taken as a header" in capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("text", ["", "é", "café\n東京 ✅\n", "# coding: latin-1\n§¶±¤¦\x1b\n"])
def test_unicode_text(tmp_path, encoding, text):
    (tmp_path / "a.txt").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read_text(tmp_path / "a.txt") == text


def test_a_code_page_is_not_guessed(tmp_path):
    (tmp_path / "a.txt").write_bytes("cat\ncafé\n".encode("cp1252"))
    with pytest.raises(CtptError, match="Save it as UTF-8"):
        read_text(tmp_path / "a.txt")
