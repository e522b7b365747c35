import json
import shutil
from collections import Counter

import ctpt.datasets
import pytest
from ctpt.datasets.benchmarks import BENCHMARKS

from ctpt import CtptError
from ctpt.experiments.config import build_config
from ctpt.experiments.data import Data, find_source
from support import CLASSES, save_picture, shared, write_benchmark

# CoOp's folder and image folder, and TPT's image folder.
LAYOUTS = {
    "Caltech101": ("caltech-101", "101_ObjectCategories", "Caltech101"),
    "OxfordPets": ("oxford_pets", "images", "OxfordPets"),
    "StanfordCars": ("stanford_cars", "", "StanfordCars"),
    "OxfordFlowers": ("oxford_flowers", "jpg", "Flower102/jpg"),
    "Food101": ("food-101", "images", "Food101/images"),
    "SUN397": ("sun397", "SUN397", "SUN397"),
    "DescribableTextures": ("dtd", "images", "DTD/images"),
    "EuroSAT": ("eurosat", "2750", "eurosat"),
    "UCF101": ("ucf101", "UCF-101-midframes", "UCF101"),
}
V2 = "imagenetv2-matched-frequency-format-val"
WNIDS = [f"n{i:08}" for i in range(1000)]


def load(name, root, which="test", seed=1, **options):
    options = {f"DATASET.{key}": value for key, value in options.items()}
    cfg = build_config({"DATASET.NAME": name, "DATASET.ROOT": str(root), "SEED": seed, **options})
    return Data(cfg).split(which, limited=True)


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


def write_imagenet(root, images, folders, names=True):
    for folder in folders:
        touch(root / images / folder / "1.JPEG")
    if names:
        lines = "".join(f"{wnid} thing {i}\n" for i, wnid in enumerate(WNIDS))
        (root / images.split("/")[0] / "classnames.txt").write_text(lines)


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("layout", ["coop", "tpt"])
def test_listed_benchmarks_in_both_layouts(tmp_path, name, layout):
    root, (home, images, tpt_images) = tmp_path / "root", LAYOUTS[name]
    folder = root / home / images if layout == "coop" else root / tpt_images
    split_file = root / home if layout == "coop" else tmp_path / "data" / "data_splits"
    rows = [["b/1.jpg", 1, "cheesecake"], ["a/1.jpg", 0, "cheese_plate"]]
    for path, _, _ in rows:
        touch(folder / path)
    split_file.mkdir(parents=True, exist_ok=True)
    content = {"train": [["absent.jpg", 0, "cheese_plate"]], "val": [], "test": rows}
    (split_file / f"split_zhou_{name}.json").write_text(json.dumps(content))
    before = set(tmp_path.rglob("*"))
    split = load(name, root, NUM_SHOTS=16)
    assert split.classes == ["cheese_plate", "cheesecake"]
    assert split.samples == [(str(folder / path), label) for path, label, _ in rows]
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("style", ["{}\n", "{} \r\n\r\n"])
def test_aircraft_names_hold_spaces_and_files_may_come_from_windows(tmp_path, style):
    home = tmp_path / "fgvc_aircraft"
    touch(home / "images" / "0042.jpg")
    files = {"variants": ["Cessna 172", "A300B4"], "images_variant_test": ["0042 Cessna 172"]}
    for name, lines in files.items():
        (home / f"{name}.txt").write_bytes("".join(map(style.format, lines)).encode("utf-8-sig"))
    split = load("aircraft", tmp_path)
    assert split.classes == ["Cessna 172", "A300B4"]
    assert split.samples == [(str(home / "images" / "0042.jpg"), 0)]


@pytest.mark.parametrize(
    ("name", "images", "folders"),
    [
        ("imagenet", "imagenet/images/val", WNIDS),
        ("I", "ImageNet/val", WNIDS),
        ("imagenetv2", f"imagenetv2/{V2}", list(map(str, range(1000)))),
        ("V", V2, WNIDS),
        ("sketch", "imagenet-sketch/images", WNIDS),
        ("K", "ImageNet-Sketch", WNIDS),
        ("imagenet_a", "imagenet-adversarial/imagenet-a", WNIDS[::5]),
        ("A", "imagenet-a", WNIDS[::5]),
        ("imagenet_r", "imagenet-rendition/imagenet-r", WNIDS[::5]),
        ("r", "imagenet-r", WNIDS[::5]),
    ],
)
def test_imagenet_labels_follow_the_folders_name(tmp_path, name, images, folders):
    write_imagenet(tmp_path, images, folders)
    touch(tmp_path / images / "README.txt")
    split = load(name, tmp_path)
    assert split.classes == [f"thing {i}" for i in range(0, 1000, 1000 // len(folders))]
    paths = [str(tmp_path / images / folder / "1.JPEG") for folder in folders]
    assert split.samples == list(zip(paths, range(len(folders)), strict=True))


def test_imagenet_needs_no_names_file(tmp_path):
    write_imagenet(tmp_path, V2, map(str, range(1000)), names=False)
    classes = load("V", tmp_path).classes
    assert (classes[0], classes[657], classes[744]) == ("tench", "missile", "missile")
    lines = shared("splits", "imagenet", "classnames.txt").read_text().splitlines()
    assert classes == [line.split(" ", 1)[1] for line in lines]


@pytest.mark.parametrize(("inner", "count", "found"), [("/imagenet-a", 200, 0), ("", 199, 199)])
def test_a_wrong_number_of_class_folders_is_refused(tmp_path, inner, count, found):
    write_imagenet(tmp_path, f"imagenet-a{inner}", WNIDS[:count])
    with pytest.raises(CtptError, match=f"has {found} class folders, not 200"):
        load("A", tmp_path)


@pytest.mark.parametrize(
    "name", ["dtd", "food101", "flowers", "pets", "cars", "ucf101", "aircraft"]
)
def test_the_official_splits_have_the_papers_sizes(tmp_path, name, monkeypatch):
    benchmark = BENCHMARKS[find_source(name).name]
    shutil.copytree(shared("splits", benchmark.home), tmp_path / benchmark.home)
    (tmp_path / benchmark.home).chmod(0o755)
    (tmp_path / benchmark.images).mkdir(exist_ok=True)
    monkeypatch.setattr("os.path.isfile", lambda _: True)
    split = load(name, tmp_path)
    assert (len(split.classes), len(split.samples)) == (benchmark.classes, benchmark.test_images)
    if name == "food101":
        assert split.classes[16:18] == ["cheese_plate", "cheesecake"]


def test_a_missing_split_file_is_never_made_up(root):
    (root / "eurosat" / "split_zhou_EuroSAT.json").unlink()
    with pytest.raises(CtptError, match=r"split_zhou_EuroSAT\.json is missing") as error:
        load("eurosat", root)
    assert "    eurosat/\n      2750/...\n      split_zhou_EuroSAT.json" in str(error.value)
    assert "eurosat/ holds 2750/" in str(error.value)
    assert [path.name for path in (root / "eurosat").iterdir()] == ["2750"]


def test_missing_images_are_counted_and_named(root):
    (root / "eurosat" / "2750" / "c0" / "test_0.jpg").unlink()
    with pytest.raises(CtptError, match=r"1 of 15 test images .*c0/test_0\.jpg"):
        load("eurosat", root)
    (root / "eurosat" / "2750").rename(root / "eurosat" / "images")
    with pytest.raises(CtptError, match=r"(?s)no image is there.*holds images/"):
        load("eurosat", root)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"test": [', "not valid JSON"),
        ("[]", "rows of"),
        ('{"train": []}', "must map 'test'"),
        ('{"test": [["a.jpg", 0]]}', "rows of"),
        ('{"test": [["a.jpg", 0, "x"], ["b.jpg", 0, "y"]]}', "both 'x' and 'y'"),
        ('{"test": [["a.jpg", 1, "x"], ["b.jpg", 2, "y"]]}', "no image with label 0"),
    ],
)
def test_a_bad_split_file_is_named(root, text, message):
    (root / "eurosat" / "split_zhou_EuroSAT.json").write_text(text)
    with pytest.raises(CtptError, match=f"split_zhou_EuroSAT.json.*{message}"):
        load("eurosat", root)


def test_a_limit_is_seeded_nested_and_spread_over_the_classes(root):
    few, more = (load("eurosat", root, LIMIT=n).samples for n in (4, 11))
    assert len({label for _, label in few}) == 4
    assert sorted(Counter(label for _, label in more).values()) == [2, 2, 2, 2, 3]
    assert more[:4] == few
    assert load("eurosat", root, seed=2, LIMIT=11).samples != more
    assert load("eurosat", root, LIMIT=99) == load("eurosat", root)


def test_shots_and_class_subsets(tmp_path):
    write_benchmark(tmp_path, counts=(8, 6, 1))
    for which, count in (("train", 5), ("val", 4), ("test", 1)):
        base, new = (
            load("eurosat", tmp_path, which, NUM_SHOTS=5, SUBSAMPLE_CLASSES=part)
            for part in ("base", "new")
        )
        assert (base.classes, new.classes) == (CLASSES[:3], CLASSES[3:])
        assert Counter(label for _, label in new.samples) == {0: count, 1: count}
        assert all(f"c{label + 3}" in path for path, label in new.samples)


@pytest.mark.parametrize("inner", ["", "test", "val"])
def test_a_folder_of_class_folders(tmp_path, inner):
    paths = [tmp_path / inner / name for name in ("cat/a.jpg", "cat/more/b.PNG", "é dog/c.jpg")]
    for path in [*paths, tmp_path / ".ipynb_checkpoints/x.jpg", paths[0].with_name("Thumbs.db")]:
        touch(path)
    if inner:
        touch(tmp_path / "annotations" / "notes.txt")
        touch(tmp_path / "train" / "cat" / "d.jpg")
    split = load("Folder", tmp_path)
    assert split.classes == ["cat", "é dog"]
    assert split.samples == list(zip(map(str, paths), [0, 0, 1], strict=True))


def test_train_may_be_a_class(tmp_path):
    for name in ("train/a.jpg", "bus/b.jpg"):
        touch(tmp_path / name)
    assert load("Folder", tmp_path).classes == ["bus", "train"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["photos/cat/a.jpg", "photos/dog/b.jpg"], "two class folders.*holds photos/"),
        (["images/cat/a.jpg", "images/dog/b.jpg", "labels/a.txt"], "labels/ has none"),
        (["train/Sea_Lion/a.jpg", "test/sea lion/b.jpg"], "'Sea_Lion' and 'sea lion'"),
    ],
)
def test_a_folder_that_would_give_a_wrong_number_is_refused(tmp_path, files, message):
    for name in files:
        touch(tmp_path / name)
    with pytest.raises(CtptError, match=message):
        load("Folder", tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        'a.jpg,cat\nsub/b c.jpg,"=dog, big"\n',
        'path,label\na.jpg,cat\nsub/b c.jpg,"=dog, big"',
        '\ufeffFile,Class\r\n\r\na.jpg , cat \r\n,\r\nsub\\b c.jpg, "=dog, big"\r\n',
        "Label;Note;Path\ncat;;a.jpg\n=dog, big;x;sub/b c.jpg\n",
        "a.jpg\tcat\nsub/b c.jpg\t=dog, big\n",
    ],
)
def test_a_csv_file_as_people_save_it(tmp_path, text):
    paths = [save_picture(tmp_path / "set" / name, 0) for name in ("a.jpg", "sub/b c.jpg")]
    (tmp_path / "set" / "labels.csv").write_bytes(text.encode())
    split = load("Folder", tmp_path / "set" / "labels.csv")
    assert split.classes == ["=dog, big", "cat"]
    assert split.samples == [(str(paths[0]), 1), (str(paths[1]), 0)]


@pytest.mark.parametrize("row", ["b.jpg", "b.jpg,", "b.jpg,dog,big", 'b.jpg,"dog\nc.jpg,cat'])
def test_a_bad_csv_row_is_named(tmp_path, row):
    (tmp_path / "labels.csv").write_text(f"a.jpg,cat\n\n{row}\n")
    with pytest.raises(CtptError, match=r"labels\.csv, line 3"):
        load("Folder", tmp_path / "labels.csv")


def test_every_demo_photograph_is_credited():
    split, credits = load("demo", "anywhere"), (ctpt.datasets.DEMO / "CREDITS.md").read_text()
    assert len(split.samples) == len(split.classes) == 10
    assert all("/".join(path.split("/")[-2:]) in credits for path, _ in split.samples)


@pytest.mark.parametrize("alias", ["cars", "Cars", "stanford_cars", "STANFORDCARS"])
def test_names_in_any_case(alias):
    assert find_source(alias).name == "StanfordCars"
