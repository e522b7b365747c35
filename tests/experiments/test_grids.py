"""A user's own grid file, from the sweep to the compiled table."""

import csv
import io
import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from ctpt.methods.registry import METHODS
from support import CLASSES, code_blocks, read_results, save_picture, write_benchmark


@pytest.fixture
def sweep(cli, root, weights, monkeypatch):
    """Runs a grid file with these keys, on the tiny model in the place of every backbone."""
    monkeypatch.setattr("ctpt.experiments.finished.save_reliability", lambda *_: None)
    monkeypatch.setattr("gc.collect", lambda: 0)  # it takes longer than a tiny run
    monkeypatch.setattr("ctpt.model.loaders.catalogue.fetch", lambda _: weights)
    write_benchmark(root, "caltech-101", "101_ObjectCategories", "Caltech101")
    built_in = set(METHODS)

    def run(*args, status=0, **keys):
        usual = {"datasets": ["eurosat"], "backbones": "rn50", "seeds": 1, "methods": ["zeroshot"]}
        Path("grid.yaml").write_text(yaml.safe_dump(usual | keys))
        return cli("sweep", "grid.yaml", "--root", root, *args, status=status)

    yield run
    for name in set(METHODS) - built_in:
        del METHODS[name]


def cells(cli):
    return list(csv.DictReader(io.StringIO(cli("report", "--format=csv", "--no-intervals").out)))


def example(place):
    return yaml.safe_load(code_blocks("docs/paper.md", "yaml")[place])


def test_the_docs_grid_gives_a_table_with_the_users_method(sweep, cli):
    Path("my_methods.py").write_text(code_blocks("docs/paper.md", "python")[0])
    assert "needs --import" in sweep(**example(0), status=1).err
    output = sweep(
        "--import", "my_methods.py", "DATASET.LIMIT", 3, "--datasets", "eurosat", **example(0)
    )
    assert "10 new" in output.out
    assert "%|" not in output.err  # no progress bar
    table = Path("output/grid/table.tex").read_text(encoding="utf-8")
    names = [line.split("&")[0].strip() for line in table.splitlines() if "dagger" in line]
    assert names == ["CLIP", "CLIP, seven templates", "TPS", "Ours (lr=0.002)", "Ours (lr=0.005)"]
    assert "pm" not in next(line for line in table.splitlines() if line.startswith("CLIP "))
    assert {x["ece_std"] for x in cells(cli) if x["method"] == "RN50 CLIP"} == {"0.0"}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_whatever_the_names_hold(sweep):
    labels = [r"[λ=1] Ω ~^\end{x} 100% & #$_<|>", "*b"]
    methods = [
        {"method": x, "label": y} for x, y in zip(("zeroshot", "static"), labels, strict=True)
    ]
    options = {"DATASET.SUBSAMPLE_CLASSES": ["base", "new"], "DATASET.LIMIT": 4}
    table = {"against": "*b", "rename": {"eurosat": "a_b & c"}}
    sweep(methods=methods, options=options, table=table, backbones=["rn50", "vit_b16"])
    page = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    Path("paper.tex").write_text(page + r"\input{output/grid/table.tex}\end{document}")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    assert done.returncode == 0, done.stdout
    assert "Missing character" not in Path("paper.log").read_text(errors="replace")


def test_a_users_method_keeps_its_name_and_its_row_without_the_import(sweep, cli):
    Path("code.py").write_text(
        "import ctpt\nctpt.register_method('warm', ctpt.Method(tunes='never', reads_views=False, "
        "readout=lambda x: x.tuned[:, 0] / x.options['heat'], options={'heat': 2.0}, "
        "by_dataset={'EuroSAT': {'heat': 3.0}}))"
    )
    sweep("--import", "code.py", methods=["warm"], datasets=["eurosat", "caltech101"])
    del METHODS["warm"]
    assert [cell["method"] for cell in cells(cli)] == ["RN50 warm"] * 3


def test_lists_multiply_only_the_methods_that_read_them(sweep):
    methods = ["zeroshot", "tpt", {"method": "ctpt", "options": {"views": 2}}]
    options = {"lambda": [1, 2], "views": [4, 8], "INPUT": {"TRANSFORMS": ["normalize", "x"]}}
    folders = sweep("--dry-run", methods=methods, options=options).out.split()
    assert sorted(
        Path(x).parent.name.replace(",transforms=_normalize_,_x_", "") for x in folders
    ) == [
        *("ctpt,views=2,lambda=1", "ctpt,views=2,lambda=2"),
        *("tpt,views=4", "tpt,views=8", "zeroshot"),
    ]
    assert "has a use for TRAINER.CTPT.ALPHA" in sweep("--dry-run", options={"alpha": 1}).err


def test_each_image_is_encoded_once_for_all_numbers_of_views(sweep, cli, encoded):
    sweep(methods=["zero"], options={"views": [2, 4], "DATASET.LIMIT": 3})
    assert [len(plan.crops) for plan in encoded] == [3] * 3
    assert [x["method"] for x in cells(cli)] == ["RN50 ZERO (views=2)", "RN50 ZERO (views=4)"]


def test_data_sets_have_their_own_roots_and_names(sweep, cli, root):
    for seed, kind in enumerate(("gaussian_noise", "defocus_blur", "fog")):
        for label, name in enumerate(("0", "1") if kind == "fog" else ("cat", "dog")):
            save_picture(Path("corrupted", kind, "5", name, "1.jpg"), 2 * seed + label)
    Path("names.txt").write_text("cat\ndog\n")
    grid = example(1)
    grid["datasets"][-1]["root"] = str(shutil.move(root, "elsewhere"))
    grid["methods"] = [{"method": "tda", "options": {"prompt": "template"}}]
    sweep(**grid)
    found = cells(cli)
    titles = ["Fog", "Satellite", "defocus_blur/5", "gaussian_noise/5", "Average"]
    assert [(x["method"], x["dataset"]) for x in found] == [
        ("RN50 TDA (template)", x) for x in titles
    ]
    (run,) = Path("output/grid/Satellite").rglob("seed1")
    assert read_results(run)["settings"]["alpha"] == 4  # EuroSAT's
    assert "0 new, 1 finished" in sweep("--datasets", "Fog", **grid).out


def test_prompts_of_each_data_set_stay_in_one_row(sweep, cli):
    for source in ("a", "b"):
        for dataset in ("eurosat", "caltech101"):
            described = {name: f"{name} in {dataset}, says {source}" for name in CLASSES}
            Path(f"{source}-{dataset}.json").write_text(json.dumps(described))
    prompts = ["template", "a-{dataset}.json", "b-{dataset}.json"]
    sweep(datasets=["eurosat", "caltech101"], options={"prompt": prompts, "DATASET.LIMIT": 2})
    averaged = [cell["method"] for cell in cells(cli) if cell["dataset"] == "Average"]
    assert len(averaged) == 3
    assert averaged[0] == "RN50 ZeroShot (template)"
    assert "b-{dataset}.json" in averaged[2]


def test_a_prompt_learned_on_base_classes_is_one_row_with_the_new_ones(sweep, cli):
    grid = example(2) | {"datasets": ["eurosat", "caltech101"]}
    sweep("OPTIM.MAX_EPOCH", 1, "DATASET.NUM_SHOTS", 1, **grid)
    found = {x["dataset"]: float(x["accuracy"]) for x in cells(cli) if x["method"] == "RN50 CoOp"}
    assert list(found)[-3:] == ["Average base", "Average new", "Average H"]
    trained = [json.loads(x.read_text()) for x in Path("output/training").rglob("settings.json")]
    assert [run["classes"] for run in trained] == [CLASSES[:3]] * 2


@pytest.mark.parametrize(("count", "first"), [(2, 1), (3, 0), (9, 1)])
def test_shards_cover_the_grid_once(sweep, count, first):
    started = {"method": "tpt", "start": "CoOpCTPT"}
    grid = {"methods": ["zeroshot", "tps", started], "datasets": ["eurosat", "dtd"]}
    parts = [
        sweep("--dry-run", "--shard", f"{index}/{count}", **grid).out.split()
        for index in range(first, first + count)
    ]
    assert sorted(x for part in parts for x in part) == sorted(
        sweep("--dry-run", **grid).out.split()
    )
    assert sum(map(bool, parts)) == min(count, 5)


def test_a_shard_leaves_the_table_to_the_whole_sweep(sweep):
    assert "0 new" in sweep("--shard", "2/2").out
    assert "1 new" in sweep("--shard", "1/2").out
    assert not Path("output/grid/table.tex").exists()
    assert "Unknown row 'tpt'" in sweep(table={"against": "tpt"}).err
    assert Path("output/grid/table.tex").exists()


@pytest.mark.parametrize(
    ("args", "keys", "message"),
    [
        ([], {"dataset": ["dtd"]}, "Did you mean 'datasets'"),
        ([], {"methods": None}, "There are no methods"),
        ([], {"methods": ["tpt", "tpt"]}, "Two methods are called 'tpt'"),
        ([], {"methods": [{"label": "x"}]}, "either a method or a trainer"),
        ([], {"seeds": [1.5]}, "A seed must be"),
        ([], {"options": {"SEED": [1, 2]}}, "Use --seeds"),
        ([], {"options": {"DATASET.LIMT": 1}}, "DATASET.LIMIT"),
        ([], {"options": {"views": []}}, "empty"),
        ([], {"datasets": [{"name": "x"}]}, "Add its `root`"),
        ([], {"table": {"bins": 0}}, "bins must be"),
        (["--shard", "3/2"], {}, "as in 2/8"),
        (["--import", "absent.py"], {}, "No Python file"),
        (["--import", "absent.module"], {}, "No module named"),
    ],
)
def test_a_bad_grid_gets_one_line_and_starts_no_run(sweep, args, keys, message):
    (line,) = sweep(*args, **keys, status=1).err.splitlines()
    assert message in line
    assert not Path("output").exists()
