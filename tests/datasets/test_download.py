"""`ctpt data` and the offer to download, against a mirror on this machine."""

import hashlib
import io
import json
import shutil
import stat
import sys
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from ctpt.datasets import mirror, transfer
from ctpt.datasets.benchmarks import BENCHMARKS
from huggingface_hub import constants, file_download

from ctpt.files import file_digest
from support import point_hub_at, read_results, shared

ADDRESS = f"/{mirror.REPOSITORY}/resolve/{mirror.REVISION}/eurosat.zip"


class Handler(BaseHTTPRequestHandler):
    """Answers as the Hub does: a redirect that states the size and the hash, then the file."""

    def do_HEAD(self):
        hub = self.server
        self.send_response(302 if self.path == ADDRESS else 404)
        self.send_header("Location", f"http://localhost:{hub.server_port}/storage")
        self.send_header("X-Linked-Size", len(hub.content))
        self.send_header("X-Linked-Etag", hub.etag or hashlib.sha256(hub.content).hexdigest())
        self.end_headers()

    def do_GET(self):
        hub = self.server
        if self.path == ADDRESS:
            return self.do_HEAD()
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) * hub.ranges
        hub.starts.append(start)
        if hub.stop_at is not None and start >= hub.stop_at:
            return self.send_error(403)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(hub.content) - start)
        self.end_headers()
        self.wfile.write(hub.content[start : hub.stop_at])

    def log_message(self, *_):
        pass


def zipped(folder, top="eurosat", extra=()):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in sorted(folder.rglob("*.*")):
            archive.write(path, f"{top}/{path.relative_to(folder)}")
        for entry in extra:
            archive.writestr(entry, "content")
    return buffer.getvalue()


@pytest.fixture
def small(root, monkeypatch):
    """The made-up EuroSAT counts as the official one."""
    monkeypatch.setitem(
        BENCHMARKS, "EuroSAT", replace(BENCHMARKS["EuroSAT"], classes=5, test_images=15)
    )
    digest = file_digest(root / "eurosat/split_zhou_EuroSAT.json")
    monkeypatch.setitem(mirror.SPLIT_HASHES, "EuroSAT", digest)
    return root / "eurosat"


@pytest.fixture(autouse=True)
def hub(small, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), Handler)
    vars(server).update(content=zipped(small), etag=None, ranges=True, stop_at=None, starts=[])
    endpoint = f"http://127.0.0.1:{server.server_port}"
    point_hub_at(monkeypatch, endpoint, Path("hub").resolve())
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 1000)
    monkeypatch.setattr(file_download.time, "sleep", lambda _: None)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def fresh(tmp_path):
    return tmp_path / "fresh"


def files(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("top", ["eurosat", "EuroSAT_v2", "data/eurosat"])
def test_get_installs_the_layout_without_pickles(cli, hub, small, fresh, top):
    hub.content = zipped(small, top, [f"{top}/split_fewshot/shot_1-seed_1.pkl", "__MACOSX/._a.jpg"])
    assert ADDRESS in cli("data", "get", "EuroSAT", "--root", fresh).out
    assert files(fresh / "eurosat") == files(small)
    assert not any(files(fresh / ".ctpt-downloads").values())
    assert "15 of 15" in cli("data", "check", "--root", fresh).out
    assert "already" in cli("data", "get", "eurosat", "--root", fresh).out
    assert hub.starts == [0]


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_installs_nothing_and_resumes(cli, hub, small, fresh, ranges):
    hub.stop_at = 20_000
    assert "go on from here" in cli("data", "get", "eurosat", "--root", fresh, status=1).err
    assert not (fresh / "eurosat").exists()
    hub.stop_at, hub.starts, hub.ranges = None, [], ranges
    cli("data", "get", "eurosat", "--root", fresh)
    assert hub.starts == [20_000 * ranges]
    assert files(fresh / "eurosat") == files(small)


@pytest.mark.parametrize("pinned", [True, False])
def test_a_wrong_checksum_is_refused(cli, hub, fresh, monkeypatch, pinned):
    if pinned:
        monkeypatch.setitem(
            mirror.ARCHIVES, "EuroSAT", mirror.Archive("eurosat.zip", None, "0" * 64)
        )
    else:
        hub.etag = "0" * 64
    assert "SHA-256" in cli("data", "get", "eurosat", "--root", fresh, status=1).err
    assert not any(files(fresh).values())


def link():
    entry = zipfile.ZipInfo("eurosat/link.jpg")
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


@pytest.mark.parametrize("entry", ["../out.txt", "/out.txt", "a\\..\\..\\out.txt", link()])
def test_entries_that_escape_are_refused(cli, hub, small, fresh, entry):
    hub.content = zipped(small, extra=[entry])
    assert "cannot be unpacked" in cli("data", "get", "eurosat", "--root", fresh, status=1).err
    assert not any(files(fresh).values())


def test_an_incomplete_archive_is_not_installed(cli, hub, small, fresh):
    (small / "2750/c1/test_0.jpg").unlink()
    hub.content = zipped(small)
    assert (
        "1 test images are missing" in cli("data", "get", "eurosat", "--root", fresh, status=1).err
    )
    assert not (fresh / "eurosat").exists()


def test_a_full_disk_is_found_first(cli, hub, fresh, monkeypatch):
    monkeypatch.setattr(transfer.shutil, "disk_usage", lambda _: SimpleNamespace(free=10))
    assert "free" in cli("data", "get", "eurosat", "--root", fresh, status=1).err
    assert hub.starts == []


def test_get_never_overwrites_and_goes_on_after_a_failure(cli, hub, small, fresh):
    (fresh / "dtd").mkdir(parents=True)
    (fresh / "dtd/mine.txt").write_text("mine")
    (fresh / "eurosat").mkdir()
    errors = cli("data", "get", "dtd", "imagenet", "pets", "eurosat", "--root", fresh, status=1).err
    assert all(part in errors for part in ("Move it away", "image-net.org", "404"))
    assert (fresh / "dtd/mine.txt").read_text() == "mine"
    assert files(fresh / "eurosat") == files(small)


def test_check_names_what_differs(cli, root, small):
    path = small / "split_zhou_EuroSAT.json"
    content = json.loads(path.read_text())
    path.write_text(json.dumps({**content, "test": content["test"][1:]}))
    errors = cli("data", "check", "--root", root, status=1).err
    assert "14 test images, not 15" in errors
    assert "not the official file" in errors
    assert (
        "ctpt data get stanford_cars" in cli("data", "check", "cars", "--root", root, status=1).err
    )
    assert "holds no benchmark" in cli("data", "check", "--root", small, status=1).err
    assert "Did you mean" in cli("data", "check", "eurosta", status=1).err


@pytest.mark.parametrize("name", sorted(mirror.SPLIT_HASHES.keys() - {"Caltech101", "EuroSAT"}))
def test_split_hashes_are_those_of_the_official_files(name):
    benchmark = BENCHMARKS[name]
    path = shared("splits", benchmark.home, benchmark.split_file)
    assert file_digest(path) == mirror.SPLIT_HASHES[name]


def test_run_downloads_only_when_told_to(cli, hub, run_args, root, tmp_path):
    shutil.rmtree(root)
    assert "ctpt data get eurosat" in cli(*run_args, status=1).err
    assert hub.starts == []
    cli(*run_args, "--download")
    assert read_results(tmp_path / "out")["n"] == 15


@pytest.mark.parametrize(("answer", "status"), [("y", 0), ("", 1)])
def test_run_asks_on_a_terminal(cli, hub, run_args, root, monkeypatch, answer, status):
    shutil.rmtree(root)
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"{answer}\n"))
    monkeypatch.setattr("ctpt.experiments.downloads._on_terminal", lambda: True)
    before_question = cli(*run_args, "--no-train", status=status).out.partition("[y/N]")[0]
    assert f"{transfer.in_units(len(hub.content))} from http" in before_question
    assert (root / "eurosat").exists() == (answer == "y")
