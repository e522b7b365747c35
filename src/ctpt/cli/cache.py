"""Show or clear the cache of view features and gradients."""

import argparse
import shutil
from pathlib import Path

lazy from tabulate import tabulate

lazy from ctpt.images.cache import FeatureStore, GradientStore, cache_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", default="show", choices=["show", "clear"])
    parser.add_argument(
        "--dir",
        type=Path,
        help="the cache's folder (default: $CTPT_CACHE or ~/.cache/ctpt/features)",
    )


def main(args: argparse.Namespace) -> None:
    root = cache_folder(args.dir or True)
    assert root is not None
    stores = FeatureStore.all_in(root)
    rows = []
    for store in stores:
        about = store.settings() or {"backbone": "(unknown)"}
        features, gradients = store.entries(), GradientStore(store.folder).entries()
        size = sum(entry.stat().st_size for entry in features + gradients)
        counts = {"images": len(features), "gradients": len(gradients), "MB": round(size / 1e6, 1)}
        rows.append({**about, **counts})
    if args.action == "clear":
        for store in stores:  # only our own folders, whatever else `root` holds
            shutil.rmtree(store.folder)
    elif rows:
        # Stores of features come first, as they have every column.
        print(tabulate(sorted(rows, key=len, reverse=True), "keys", disable_numparse=True))
    verb = "Removed" if args.action == "clear" else "Holding"
    images, size = (sum(row[column] for row in rows) for column in ("images", "MB"))
    print(f"{verb} the features of {images:,} images ({size:,.1f} MB) in {root}")
