"""`ctpt predict --output`, `ctpt adapt` and `ctpt calibrate`."""

import csv
import json
import random
import shutil
import sys
from pathlib import Path

import pytest

import ctpt
from support import save_picture

NAMES = ["cat", "=1+1", 'a "b"', "東京"]
JOURNAL = Path(".a.csv.ctpt/journal.jsonl")


@pytest.fixture
def photos():
    return [str(save_picture(Path("photos", f"{i}.png"), i)) for i in range(8)]


@pytest.fixture
def predict(cli, weights, photos):
    Path("names.json").write_text(json.dumps(NAMES))
    flags = ["--classes", Path("names.json").resolve(), "--backbone", weights, "--method", "static"]
    return lambda *args, **options: cli("predict", *flags, *args, **options)


def rows(path="a.csv"):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_both_formats_hold_the_printed_answers_as_text(predict):
    save_picture(Path("=cmd|x.png"), 9)
    given = ["photos", "=cmd|x.png", "--top-k", 4]
    printed = json.loads(predict(*given, "--json").out)
    for name in ("a.csv", "a.jsonl"):
        assert "9 answers, of which 9 are new" in predict(*given, "--output", name).out
    assert list(map(json.loads, Path("a.jsonl").read_text().splitlines())) == printed
    assert [float(row["confidence"]) for row in rows()] == [x["confidence"] for x in printed]
    assert rows()[-1]["path"] == "'=cmd|x.png"
    assert {rows()[0][f"label_{k}"] for k in (1, 2, 3, 4)} == {"cat", "'=1+1", 'a "b"', "東京"}


@pytest.mark.parametrize("flags", [[], ["--json"], ["--output", "a.csv"]])
def test_rows_appear_as_they_are_ready(predict, flags, monkeypatch):
    stream = ctpt.Classifier.stream

    def three_and_a_kill(self, paths):
        yield from stream(self, paths[:3])
        written.append(
            len(rows()) if "--output" in flags else sys.stdout.buffer.getvalue().count(b".png")
        )
        raise KeyboardInterrupt

    written = []
    monkeypatch.setattr(ctpt.Classifier, "stream", three_and_a_kill)
    predict("photos", *flags, status=130)
    assert written == [3]


def test_files_cut_at_any_byte_are_completed(predict, encoded):
    predict("photos", "--output", "a.csv")
    table, journal, rng = Path("a.csv").read_bytes(), JOURNAL.read_bytes(), random.Random(0)
    expected = rows()
    for _ in range(8):
        kept = journal[: rng.randrange(journal.index(b"\n") + 1, len(journal))]
        whole = kept.count(b"\n") - 1
        JOURNAL.write_bytes(kept)
        written = b"".join(table.splitlines(keepends=True)[: whole + 1 if whole else 0])
        Path("a.csv").write_bytes(written[: rng.randint(0, len(written))])
        encoded.clear()
        predict("photos", "--output", "a.csv")
        assert len(encoded) == 8 - whole
        assert [x["path"] for x in rows()] == [x["path"] for x in expected]
        assert [float(x["confidence"]) for x in rows()] == pytest.approx(
            [float(x["confidence"]) for x in expected], abs=1e-4
        )


def test_new_and_changed_photographs_are_answered_and_no_others(
    predict, photos, encoded, monkeypatch
):
    predict("photos", "--output", "a.csv")
    save_picture(Path("photos/new.png"), 20)
    save_picture(Path(photos[2]), 21)
    encoded.clear()
    assert "9 answers, of which 2 are new" in predict("./photos/", "--output", "a.csv").out
    monkeypatch.chdir("photos")
    assert "of which 0 are new" in predict(".", "--output", "../a.csv").out
    assert len(encoded) == 2
    assert sorted(x["path"] for x in rows("../a.csv")) == [*photos, "photos/new.png"]


def test_a_set_is_answered_anew_from_its_kept_features(predict, encoded):
    arguments = ["photos", "--method", "transclip"]
    predict(*arguments, "--output", "a.csv")
    assert "0 are new" in predict(*arguments, "--output", "a.csv").out
    save_picture(Path("photos/new.png"), 20)
    encoded.clear()
    predict(*arguments, "--output", "a.csv")
    assert len(encoded) == 1
    expected = [x["confidence"] for x in json.loads(predict(*arguments, "--json").out)]
    assert [float(x["confidence"]) for x in rows()] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (["--method", "zeroshot"], "method was 'static'"),
        (["--classes", "cat,dog"], "classes was"),
        (["--threshold", 0.5], "threshold was"),
        (["--other"], "other was"),
        ("edit", "has been edited"),
        ("foreign", "was not written by ctpt"),
    ],
)
def test_a_file_that_is_not_this_runs_is_refused_and_kept(predict, change, message):
    predict("photos", "--output", "a.csv")
    if change == "edit":
        Path("a.csv").write_text(Path("a.csv").read_text().replace("path,", "path,note,"))
    if change == "foreign":
        shutil.rmtree(JOURNAL.parent)
    before, flags = Path("a.csv").read_bytes(), change if isinstance(change, list) else []
    assert message in predict("photos", "--output", "a.csv", *flags, status=1).err
    assert Path("a.csv").read_bytes() == before
    assert "8 are new" in predict("photos", "--output", "a.csv", *flags, "--overwrite").out


def test_adapt_and_calibrate_save_what_python_would(cli, weights, photos):
    labelled = [
        save_picture(Path("known", name, f"{i}.png"), 30 + i + len(name))
        for name in ("cat", "other", "tiger")
        for i in range(2)
    ]
    flags = ["--classes", "tiger,cat", "--backbone", weights, "--other"]
    cli("adapt", "photos", *flags, "--output", "a.ctpt")
    assert "exists already" in cli("adapt", "photos", *flags, "--output", "a.ctpt", status=1).err
    output = cli("calibrate", "known", "--classifier", "a.ctpt", "--output", "b.ctpt").out
    expected = ctpt.Classifier(["tiger", "cat"], weights, "joint", other=True).adapt(photos)
    expected = expected.calibrate(labelled, [path.parent.name for path in labelled])
    assert str(expected.threshold(0.9)) in output
    found = json.loads(cli("predict", "photos", "--classifier", "b.ctpt", "--json").out)
    for row, answer in zip(found, expected.predict(photos), strict=True):
        assert (row["index"], row["confidence"]) == (
            answer.index,
            pytest.approx(answer.confidence, abs=1e-4),
        )
    refusal = cli("predict", "photos", "--classifier", "b.ctpt", "--method", "tpt", status=1)
    assert "Leave out --method" in refusal.err
    cli("calibrate", "known", "--backbone", weights, "--method", "static", "--output", "c.ctpt")
    assert ctpt.load("c.ctpt").classes == ["cat", "tiger", "other"]
