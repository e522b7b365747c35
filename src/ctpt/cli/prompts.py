"""Rank prompts for your class names by text feature dispersion (ATFD). It takes no images.

  ctpt prompts --classes cat,dog,horse "a photo of a" "a {} on a farm" "an example of"
  ctpt prompts --classes names.txt --prompts candidates.txt --top 5

Among prompts of similar accuracy, a higher ATFD tends to go with better calibration. It says
nothing about accuracy, so give candidates that describe your images.
"""

import argparse
from pathlib import Path

from ctpt.checks import integer
from ctpt.cli.arguments import MODEL, add_flags
from ctpt.names import class_names
lazy from ctpt.model.loaders import load_backbone
lazy from ctpt.paper.measure import dispersions
lazy from ctpt.paper.templates import candidates
lazy from ctpt.tables import render_records

STYLES = ["text", "markdown", "latex", "csv"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "candidates",
        nargs="*",
        default=[],
        metavar="PROMPT",
        help="a prefix, or a template with {}",
    )
    parser.add_argument("--classes", required=True, help="a,b,c or a file with a name on each line")
    parser.add_argument("--top", type=int, metavar="K", help="show the best K only")
    parser.add_argument("--format", choices=STYLES, default="text")
    add_prompt_arguments(parser)


def add_prompt_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--prompts", type=Path, metavar="FILE", help="a prompt on each line (default: OpenAI's 80)"
    )
    add_flags(parser, MODEL)


def main(args: argparse.Namespace) -> None:
    top = None if args.top is None else integer("--top", args.top, 1)
    classes, prompts = class_names(args.classes), candidates(args.prompts, args.candidates)
    backbone = load_backbone(args.backbone, args.device, args.precision)
    atfd = dict(zip(prompts, dispersions(classes, prompts, backbone), strict=True))
    ranked = enumerate(sorted(atfd, key=lambda prompt: -atfd[prompt])[:top], 1)
    rows = [{"rank": rank, "prompt": prompt, "atfd": atfd[prompt]} for rank, prompt in ranked]
    print(render_records(rows, args.format), end="")
