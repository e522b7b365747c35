"""Users' folders and tables: which images are read, and under which names."""

import os
from pathlib import Path

import pytest

from ctpt import CtptError
from ctpt.experiments.config import build_config, read_options
from ctpt.experiments.data import Data
from support import read_results, save_picture
from support_inputs import deny_listing


def touch(*names):
    for name in names:
        Path("set", name).parent.mkdir(parents=True, exist_ok=True)
        Path("set", name).touch()


def split(root="set", which="test", names="", dataset="Folder"):
    options = {"NAME": dataset, "ROOT": str(root), "CLASS_NAMES": names}
    return Data(build_config({f"DATASET.{k}": v for k, v in options.items()})).split(which)


def labelled(*args, **options):
    """Each image's path below `set`, and its class name."""
    found = split(*args, **options)
    return [(os.path.relpath(path, "set"), found.classes[y]) for path, y in found.samples]


def table(text, name="labels.csv", **options):
    touch(name)
    Path("set", name).write_text(text)
    return labelled(f"set/{name}", **options)


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("Training", "Testing"),
        ("train_set", "Test Set"),
        ("train2017", "val2017"),
        ("training_data", "validation_data"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("train/images", "dev/images"),
    ],
)
def test_the_usual_spellings_of_splits(train, test):
    touch(*(f"{top}/{name}/1.jpg" for top in (train, test) for name in ("cat", "dog")))
    for which, top in (("train", train), ("test", test)):
        assert labelled(which=which) == [(f"{top}/{x}/1.jpg", x) for x in ("cat", "dog")]


@pytest.mark.parametrize(
    ("folders", "names", "expected"),
    [
        (["freight_train/a", "test_tube/b"], "", ["freight_train", "test_tube"]),
        (["invalid", "valid"], "", ["invalid", "valid"]),
        (["1_star", "2_stars"], "", ["1_star", "2_stars"]),
        (["n02123045", "n03773504", "n04008634"], "", ["tabby cat", "missile", "missile"]),
        (["n02085620-Chihuahua", "n02085936-Maltese_dog"], "", ["Chihuahua", "Maltese_dog"]),
        (["001.Albatross", "017.Cardinal"], "", ["Albatross", "Cardinal"]),
        (["0_cat", "1_dog"], "", ["cat", "dog"]),
        (["0", "1"], "0,1", ["0", "1"]),
        (["0", "2"], "cat,dog,fox", ["cat", "fox"]),
        (["1", "2"], "cat,dog", ["cat", "dog"]),
        (["00002", "00010"], "10=dog,2=cat,3=fox", ["cat", "dog"]),
        (["c0", "c1"], "cat,dog", ["cat", "dog"]),
        (["n02123045", "n03773504"], "n03773504=rocket,n02123045=cat", ["cat", "rocket"]),
        (["mel", "nv"], "nv=mole,mel=melanoma", ["melanoma", "mole"]),
        (["mel", "nv"], "nv mole\nmel melanoma", ["melanoma", "mole"]),
        (["mel", "nv"], "mole,nv\nmelanoma,mel", ["melanoma", "mole"]),
        (["mel", "nv"], {"nv": "mole", "mel": "melanoma"}, ["melanoma", "mole"]),
        (["0", "1"], ["cat", "dog"], ["cat", "dog"]),
        (["bcc", "mel", "nv"], "bcc=cancer,mel=cancer,nv=mole", ["cancer", "cancer", "mole"]),
        (["cat", "images"], "images=photograph", ["cat", "photograph"]),
    ],
)
def test_folders_get_names(folders, names, expected):
    touch(*(f"{folder}/1.jpg" for folder in folders))
    if "\n" in names:
        Path("names.txt").write_text(names)
        names = "names.txt"
    assert labelled(names=names) == [
        (f"{x}/1.jpg", y) for x, y in zip(folders, expected, strict=True)
    ]


def test_labels_with_one_name_are_one_class():
    touch("bcc/1.jpg", "mel/1.jpg", "nv/1.jpg")
    assert split(names="bcc=cancer,mel=Cancer,nv=mole").classes == ["cancer", "mole"]


@pytest.mark.parametrize(
    ("folders", "names", "message"),
    [
        (["0", "1"], "", "ids for class names: '0', '1'.*DATASET.CLASS_NAMES"),
        (["class_0", "class_1"], "", "ids for class names"),
        (["5_euro", "10_dollar"], "", "an id.*DATASET.CLASS_NAMES"),
        (["1", "2"], "cat,dog,fox", "which name is for '1', '2'"),
        (["0", "1", "2"], "cat,dog", "which name is for"),
        (["0", "1", "2"], "0=cat,1=dog", "which name is for '2'"),
        (["mel", "nv"], "mole,melanoma", "which name is for 'mel', 'nv'"),
        (["mel", "nv"], "mel=melanoma,vn=mole", "which name is for 'nv'"),
        (["images", "masks"], "", "images/ does not look like a class"),
        (["cat", "dog", "test"], "", "test/ does not look like a class"),
        (["cat", "dog", "test/new", "test/old"], "", "splits or classes"),
        (["TRAIN/cat", "TRAIN/dog", "TEST"], "", "TEST/ has no class folders.*ctpt predict"),
        (["train/cat", "train/dog", "test/unknown"], "", "ctpt predict"),
        (["train/cat", "train/dog", "val/images"], "", "ctpt predict"),
        (["train", "test"], "", "ctpt predict"),
        (["train/cat", "test1/cat", "test2/dog"], "", "name one split"),
    ],
)
def test_folders_without_clear_names_are_refused(folders, names, message):
    touch(*(f"{folder}/1.jpg" for folder in folders))
    with pytest.raises(CtptError, match=message) as error:
        split(names=names)
    assert "\n" not in str(error.value)


def test_a_benchmark_takes_no_other_names(root):
    with pytest.raises(CtptError, match="EuroSAT has its own class names"):
        split(root, names="a,b", dataset="eurosat")


def test_val_serves_for_a_test_split_without_labels(capsys):
    touch("val/cat/1.jpg", "val/dog/1.jpg", "test/1.jpg", "samples/2.jpg")
    assert labelled() == [("val/cat/1.jpg", "cat"), ("val/dog/1.jpg", "dog")]
    notes = capsys.readouterr().err
    assert "test/ has no labels" in notes
    assert "1 image outside the splits" in notes


def test_what_is_left_out_is_announced(capsys):
    touch("cat/1.jpg", "cat/2.dng", "dog/1.jpg", "a.jpg", "b.png")
    assert labelled() == [("cat/1.jpg", "cat"), ("dog/1.jpg", "dog")]
    notes = capsys.readouterr().err
    assert "2 images in no class folder" in notes
    assert "1 file (1 .dng)" in notes


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("cat/up", ".."),
        ("cat/up", "../.."),
        ("cat/dogs", "../dog"),
        ("cat/0.jpg", "../dog/1.jpg"),
        ("all", "."),
        ("a_kitten", "cat"),
        ("cat/loop", "loop"),
    ],
)
def test_links_count_no_image_twice(link, target):
    touch("cat/1.jpg", "dog/1.jpg", "../other/1.jpg")
    Path("set", link).symlink_to(target)
    assert labelled() == [("cat/1.jpg", "cat"), ("dog/1.jpg", "dog")]


def test_links_to_images_elsewhere_are_followed():
    touch("../store/cats/1.jpg", "../store/2.jpg", "dog/1.jpg")
    Path("set/cat").symlink_to("../store/cats")
    Path("set/dog/2.jpg").symlink_to("../../store/2.jpg")
    Path("store/cats/up").symlink_to("..")
    assert labelled() == [("cat/1.jpg", "cat"), ("dog/1.jpg", "dog"), ("dog/2.jpg", "dog")]


@pytest.mark.parametrize("denied", ["set/cat/more", "set/dog"])
def test_a_run_names_a_folder_that_cannot_be_listed(cli, weights, monkeypatch, denied):
    for seed, name in enumerate(["cat/1.jpg", "cat/more/2.jpg", "dog/1.jpg"]):
        save_picture(Path("set", name), seed)
    deny_listing(monkeypatch, denied)
    flags = ["--dataset", "set", "--backbone", weights, "--trainer", "ZeroShot"]
    cli("run", *flags, "--output-dir", "out", status=1)
    results = read_results(Path("out"))
    assert results["n"] == 2
    assert results["unreadable"] == [
        f"Cannot list the folder {Path(denied).absolute()}. Check its permissions."
    ]


def test_a_benchmark_stops_at_a_folder_that_cannot_be_listed(monkeypatch):
    touch(*(f"imagenetv2-matched-frequency-format-val/{i}/1.jpg" for i in range(1000)))
    deny_listing(monkeypatch, "set/imagenetv2-matched-frequency-format-val/7")
    with pytest.raises(CtptError, match=r"Cannot list the folder .*/7\."):
        split(dataset="V")


@pytest.mark.parametrize(
    "text",
    [
        "a,cat\nb,dog",
        "id,kind\na,cat\nb,dog",
        "id,kind,Remarks\na,cat,blurred\nb,dog,",
        "filename,Unlabeled,cat,dog,source\na.jpg,0,1,0,\nb.png,0,0,1,",
        "path,label,\na.jpg,cat,blurred\nb.png,dog,",
        ",file,animal\n0,a.jpg,cat\n1,b.png,dog",
        "Bild;Tier\na;cat\nb;dog",
        "cat,a.jpg\ndog,b.png",
        "a.jpg cat\nb.png dog",
        ",image,width,breed\n0,a.jpg,640,cat\n1,b.png,480,dog",
        "filename,label,label_name\na.jpg,1,cat\nb.png,0,dog",
        "filename, dog, cat\na.jpg, 0, 1\nb.png, 1, 0",
        "image,cat,dog\na,1.0,0.0\nb,0.0,1.0",
        "filename,label,split\na.jpg,cat,Test\nc.jpg,cat,train\nb.png,dog,testing",
        "a.jpg,val,cat\nc.jpg,train,cat\nb.png,val,dog",
        "path,label,is_valid\na.jpg,cat,True\nc.jpg,cat,False\nb.png,dog,True",
        "Exported 2 May, 2024\nRows;2\n\nfile;class;\na.jpg;cat;\nb.png;dog;\n;;",
        "```csv\nfile,class\na.jpg,cat\nb.png,dog\n```",
        "a.jpg,cat\nb.png,dog\n./a.jpg,cat",
    ],
)
def test_tables(text):
    touch("a.jpg", "b.png", "c.jpg")
    assert table(text) == [("a.jpg", "cat"), ("b.png", "dog")]
    assert split("set/labels.csv").classes == ["cat", "dog"]


def test_a_table_names_the_classes_of_all_its_splits():
    touch("a.jpg", "b.jpg")
    text = "path,label,split\na.jpg,cat,train\nb.jpg,dog,test"
    assert table(text, which="train") == [("a.jpg", "cat")]
    assert split("set/labels.csv").classes == ["cat", "dog"]


def test_numbers_in_a_table_take_given_names():
    touch("0.jpg", "1.jpg")
    Path("map.json").write_text('{"0": "cat", "1": "dog"}')
    expected = [("0.jpg", "dog"), ("1.jpg", "cat")]
    assert table("image_id,label\n0,1.0\n1,0.0", names="map.json") == expected


def test_a_table_finds_its_images_one_level_down():
    touch("train_images/1.jpg", "train_images/2.jpg", "test_images/1.jpg")
    text = "id,label\n1,cat\n2,dog"
    expected = [("train_images/1.jpg", "cat"), ("train_images/2.jpg", "dog")]
    assert table(text, "train.csv") == expected
    with pytest.raises(CtptError, match="in test_images/ and in train_images/"):
        table(text)


def test_accents_are_one_however_they_are_stored():
    touch("a.jpg", "b.jpg", "c.jpg")
    found = table("a.jpg,caf\xe9\nb.jpg,cafe\u0301\nc.jpg,tea")
    assert [name for _, name in found] == ["café", "café", "tea"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "names no image"),
        ("path,label", "no rows"),
        ("path\na.jpg\nb.jpg", "line 2: the class name is missing"),
        ("image_id,label\na.jpg,0\nb.jpg,1", "ids for class names.*DATASET.CLASS_NAMES"),
        ("file,level,source\na.jpg,0,web\nb.jpg,1,web", "which of 'level', 'source'"),
        ("file,label,category\na.jpg,0,pet\nb.jpg,1,pet", "ids for class names"),
        ("a.jpg,0 4\nb.jpg,1 2", "ids for class names"),
        ("a.jpg,True\nb.jpg,False", "ids for class names"),
        *((f"a.jpg,cat\nb.jpg,{x}", "line 2.*missing") for x in ("#N/A", "#REF!", "nan", "None")),
        ("a.jpg,['cat']\nb.jpg,['dog']", "line 1.*looks like code"),
        ("file,cat,dog\na.jpg,1,1\nb.jpg,0,1", "line 2 marks 'cat', 'dog'"),
        ("file,cat,dog\na.jpg,1,0\nb.jpg,0,0", "line 3 marks no class"),
        ("file,colour,shape\na.jpg,red,round\nb.jpg,blue,flat", "Call that column `label`"),
        ("file,label,split\na.jpg,cat,0\nb.jpg,dog,1", "line 2: '0' is not a split"),
        ("file,label,split\na.jpg,cat,train\nb.jpg,dog,train", "no rows of the test split"),
        ("file,split\na.jpg,train\nb.jpg,test", "has no labels"),
        ("a.jpg,cat\nb.jpg,dog\na.jpg,dog", "line 3 gives .*a.jpg a second label"),
        ("a,cat\ntwo,dog", "line 2 fits both two.jpg and two.png"),
        ("gone,cat\na,cat\nb,dog", "1 of 3 test images .* missing"),
    ],
)
def test_tables_without_clear_labels_are_refused(text, message):
    touch("a.jpg", "b.jpg", "two.jpg", "two.png")
    with pytest.raises(CtptError, match=message) as error:
        table(text)
    assert "\n" not in str(error.value)


def test_a_first_row_that_may_be_an_image_is_announced(capsys):
    touch("a.jpg", "b.jpg")
    assert len(table("gone,fox\na,cat\nb,dog")) == 2
    assert "line 1 names no image, so it is taken as a header" in capsys.readouterr().err


@pytest.mark.parametrize("node", ["PROMPTSRC", "KGCOOP", "IVLP"])
def test_another_trainers_node_is_passed_over(tmp_path, capsys, node):
    (tmp_path / "a.yaml").write_text(f"TRAINER:\n  {node}:\n    N_CTX: 4\n  COOP:\n    N_CTX: 2\n")
    assert read_options(tmp_path / "a.yaml") == {"TRAINER.COOP.N_CTX": 2}
    assert f"passed over TRAINER.{node}" in capsys.readouterr().err


@pytest.mark.parametrize("node", ["C-TPT", "ctpt", "CPTT", "CTP"])
def test_a_misspelt_node_of_ours_is_refused(tmp_path, node):
    (tmp_path / "a.yaml").write_text(f"TRAINER:\n  {node}:\n    LAMBDA: 4\n")
    with pytest.raises(CtptError, match=r"Did you mean 'TRAINER\.CTPT\.LAMBDA'"):
        build_config(read_options(tmp_path / "a.yaml"))
