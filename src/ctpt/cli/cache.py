"""Show or clear the cache of view features."""

import argparse
import shutil
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", default="show", choices=["show", "clear"])
    parser.add_argument(
        "--dir",
        type=Path,
        help="the cache's folder (default: $CTPT_CACHE or ~/.cache/ctpt/features)",
    )


def main(args: argparse.Namespace) -> None:
    from tabulate import tabulate

    from ctpt.images.cache import FeatureStore, cache_folder

    root = cache_folder(args.dir or True)
    assert root is not None
    stores = FeatureStore.all_in(root)
    rows = []
    for store in stores:
        sizes = [entry.stat().st_size for entry in store.entries()]
        about = store.settings() or {"backbone": "(unknown)"}
        rows.append({**about, "images": len(sizes), "MB": round(sum(sizes) / 1e6, 1)})
    if args.action == "clear":
        for store in stores:  # only our own folders, whatever else `root` holds
            shutil.rmtree(store.folder)
    elif rows:
        print(tabulate(rows, "keys", disable_numparse=True))
    verb = "Removed" if args.action == "clear" else "Holding"
    images, size = (sum(row[column] for row in rows) for column in ("images", "MB"))
    print(f"{verb} the features of {images:,} images ({size:,.1f} MB) in {root}")
