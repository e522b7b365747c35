"""Published figures, to print beside ours. None of them was measured with this code.

From Tables 1, 2, 6 to 10 and 16 of C-TPT (Yoon et al., 2024), and Tables 1 and 2 of the appendix
of SwapPrompt (Ma et al., 2023). A line holds a backbone, a starting prompt, a method, a metric
and a value for each data set.
"""

from functools import cache

from ctpt.benchmarks import FINE_GRAINED, SHIFTS
from ctpt.methods.settings import FOUR_PROMPTS, PHOTO

SWAP_SETS = ("Caltech101", "DescribableTextures", "OxfordFlowers", "OxfordPets", "UCF101")

PROMPTS = {
    "photo": list(PHOTO),
    "ensemble": list(FOUR_PROMPTS),
    "example": ["an example of"],
    "cool": ["a photo of the cool"],
    "CoOp": ["learned by CoOp"],
    "CoCoOp": ["learned by CoCoOp"],
}

_FINE_GRAINED = """
RN50     photo    zeroshot    accuracy 58.1 85.8 83.8 55.7 61.0 74.0 15.6 58.6 40.0 23.7 58.4
RN50     photo    zeroshot    ece      2.09 4.33 5.91 4.70 3.19 3.11 6.45 3.54 9.91 15.4 3.05
RN50     photo    tpt         accuracy 60.7 87.0 84.5 58.0 62.5 74.9 17.0 61.1 41.5 28.3 59.5
RN50     photo    tpt         ece      11.4 5.04 3.65 3.76 13.4 5.25 16.1 9.24 25.7 22.5 12.4
RN50     photo    ctpt        accuracy 60.2 86.9 84.1 56.5 65.2 74.7 17.0 61.0 42.2 27.8 59.7
RN50     photo    ctpt        ece      3.01 2.07 2.77 1.94 4.14 1.86 10.7 2.93 19.8 15.1 3.83
RN50     ensemble zeroshot    accuracy 59.7 87.1 82.9 55.6 60.5 75.6 16.4 60.2 41.0 29.3 59.8
RN50     ensemble zeroshot    ece      5.15 6.43 6.46 7.34 5.02 5.04 3.92 6.19 4.54 7.70 3.55
RN50     ensemble tpt         accuracy 61.1 87.4 83.2 59.2 61.4 76.2 17.9 62.0 42.8 28.4 60.2
RN50     ensemble tpt         ece      11.2 4.29 4.79 3.08 14.1 5.27 14.6 7.68 22.2 18.9 11.1
RN50     ensemble ctpt        accuracy 61.2 87.4 84.0 57.3 65.3 76.0 17.5 62.1 43.1 29.4 60.7
RN50     ensemble ctpt        ece      4.13 2.15 2.71 1.68 3.60 1.47 10.9 2.96 15.7 8.70 3.27
ViT-B/16 photo    zeroshot    accuracy 66.7 92.9 88.0 65.3 67.3 83.6 23.9 62.5 44.3 41.3 65.0
ViT-B/16 photo    zeroshot    ece      2.12 5.50 4.37 4.25 3.00 2.39 5.11 2.53 8.50 7.40 3.59
ViT-B/16 photo    tpt         accuracy 69.0 93.8 87.1 66.3 69.0 84.7 23.4 65.5 46.7 42.4 67.3
ViT-B/16 photo    tpt         ece      10.6 4.51 5.77 5.16 13.5 3.98 16.8 11.3 21.2 21.5 13.0
ViT-B/16 photo    ctpt        accuracy 68.5 93.6 88.2 65.8 69.8 83.7 24.0 64.8 46.0 43.2 65.7
ViT-B/16 photo    ctpt        ece      3.15 4.24 1.90 1.59 5.04 3.43 4.36 5.04 11.9 13.2 2.54
ViT-B/16 ensemble zeroshot    accuracy 68.2 93.4 86.3 65.4 65.7 85.2 23.5 64.0 45.6 43.0 66.1
ViT-B/16 ensemble zeroshot    ece      3.70 6.16 4.88 7.09 6.01 3.78 4.56 4.01 13.8 6.01 4.05
ViT-B/16 ensemble tpt         accuracy 69.6 94.1 86.1 67.1 67.6 85.1 24.4 66.5 47.2 44.0 68.5
ViT-B/16 ensemble tpt         ece      9.82 4.48 5.72 4.00 13.9 4.27 14.6 9.01 18.6 14.1 10.5
ViT-B/16 ensemble ctpt        accuracy 69.3 94.1 87.4 66.7 69.9 84.5 23.9 66.0 46.8 48.7 66.7
ViT-B/16 ensemble ctpt        ece      4.48 3.14 1.54 1.84 5.77 2.38 6.40 3.09 13.7 5.49 3.04
RN50     example  zeroshot    accuracy 55.1 80.3 75.7 55.8 58.1 75.2 16.1 56.2 41.1 25.5 56.3
RN50     example  zeroshot    ece      2.55 7.91 2.52 4.80 3.04 3.31 4.80 3.68 5.20 9.43 3.76
RN50     example  tpt         accuracy 60.9 87.1 77.2 57.7 62.7 76.1 17.9 60.7 41.2 29.4 57.7
RN50     example  tpt         ece      8.51 5.12 6.98 5.52 12.2 4.83 15.2 8.19 20.2 11.1 15.3
RN50     example  ctpt        accuracy 61.2 88.4 78.0 57.1 65.4 75.8 17.6 61.4 41.2 30.4 58.4
RN50     example  ctpt        ece      3.85 2.89 2.72 2.05 2.97 1.90 7.16 4.84 15.6 7.69 6.99
ViT-B/16 example  zeroshot    accuracy 65.2 90.9 82.5 64.6 64.7 83.9 22.3 61.4 42.4 38.8 64.8
ViT-B/16 example  zeroshot    ece      3.65 7.51 2.91 2.49 4.70 2.78 7.09 3.33 4.94 13.4 2.79
ViT-B/16 example  tpt         accuracy 69.3 93.0 83.0 67.3 69.4 84.8 22.9 65.3 45.8 40.7 67.1
ViT-B/16 example  tpt         ece      8.72 2.91 7.30 6.26 12.2 5.05 16.2 7.94 20.5 20.8 11.6
ViT-B/16 example  ctpt        accuracy 69.4 93.8 86.9 66.6 71.5 84.3 23.6 66.0 45.4 51.5 66.4
ViT-B/16 example  ctpt        ece      4.04 1.62 2.89 1.75 4.49 1.36 9.05 3.54 15.5 5.18 3.87
RN50     cool     zeroshot    accuracy 56.9 80.9 79.8 56.9 57.7 73.0 16.1 56.5 39.6 21.9 56.3
RN50     cool     zeroshot    ece      2.36 4.79 3.30 4.83 5.14 1.49 6.42 3.33 6.94 13.9 3.76
RN50     cool     tpt         accuracy 61.5 86.5 82.6 58.8 61.6 75.8 17.4 60.2 39.2 26.3 59.7
RN50     cool     tpt         ece      12.6 6.02 7.31 4.49 17.0 7.93 17.5 11.4 24.8 15.7 14.4
RN50     cool     ctpt        accuracy 61.1 87.1 83.5 57.2 67.0 76.0 17.4 60.3 39.1 26.1 59.6
RN50     cool     ctpt        ece      8.74 2.85 1.75 1.65 6.34 3.70 13.5 8.28 18.0 11.2 8.82
ViT-B/16 cool     zeroshot    accuracy 64.7 88.1 86.2 66.5 64.5 81.4 22.7 62.4 38.4 34.6 67.6
ViT-B/16 cool     zeroshot    ece      2.32 4.37 4.25 4.59 4.59 1.10 6.11 2.83 7.43 14.1 2.65
ViT-B/16 cool     tpt         accuracy 69.2 91.5 87.4 67.2 67.9 84.9 24.5 65.9 45.5 43.3 66.4
ViT-B/16 cool     tpt         ece      12.2 3.11 6.34 6.36 14.6 5.74 19.2 13.3 20.0 18.2 14.1
ViT-B/16 cool     ctpt        accuracy 69.1 91.7 88.8 66.9 69.6 84.1 24.7 65.5 46.3 43.0 67.0
ViT-B/16 cool     ctpt        ece      7.27 1.89 1.59 1.64 10.6 2.43 10.5 10.7 18.0 8.73 7.42
RN50     CoOp     zeroshot    accuracy 63.5 86.6 87.1 55.4 61.4 75.6 15.1 58.2 37.3 26.2 59.0
RN50     CoOp     zeroshot    ece      1.97 3.12 6.65 7.17 4.59 2.56 6.20 1.99 10.4 12.2 3.92
RN50     CoOp     tpt         accuracy 65.5 87.3 87.6 57.7 61.5 76.4 15.8 60.0 38.2 27.1 60.8
RN50     CoOp     tpt         ece      17.1 7.71 4.86 5.63 20.1 11.0 23.0 21.1 35.7 32.1 21.4
RN50     CoOp     ctpt        accuracy 64.2 87.6 87.4 57.0 62.2 76.0 15.4 59.4 37.7 26.3 60.1
RN50     CoOp     ctpt        ece      7.53 3.26 3.14 2.57 7.75 4.39 14.4 11.2 27.1 19.7 11.0
RN50     CoCoOp   zeroshot    accuracy 61.5 88.6 87.4 54.7 64.0 75.3 14.0 60.8 39.2 29.1 61.5
RN50     CoCoOp   zeroshot    ece      2.63 4.24 7.39 6.14 3.86 2.52 4.15 3.79 7.25 5.24 2.63
RN50     CoCoOp   tpt         accuracy 62.8 89.1 88.0 56.5 64.1 75.9 15.0 62.0 39.4 29.2 60.0
RN50     CoCoOp   tpt         ece      3.71 1.59 4.39 2.30 3.85 2.67 7.31 4.50 15.0 6.31 7.87
RN50     CoCoOp   ctpt        accuracy 62.0 88.7 87.6 55.5 64.1 75.7 14.3 61.3 39.6 28.8 59.1
RN50     CoCoOp   ctpt        ece      1.55 2.90 6.29 4.42 3.31 1.38 5.70 2.14 9.82 6.14 4.08
ViT-B/16 CoOp     zeroshot    accuracy 71.6 93.6 89.2 63.1 67.4 83.2 18.0 63.7 43.1 40.1 66.0
ViT-B/16 CoOp     zeroshot    ece      1.41 3.65 2.92 6.86 3.92 1.55 9.21 1.72 7.71 15.3 3.47
ViT-B/16 CoOp     tpt         accuracy 73.7 94.0 89.1 65.6 68.7 83.8 20.0 65.6 44.5 40.6 67.2
ViT-B/16 CoOp     tpt         ece      15.2 3.65 7.40 6.63 19.9 9.66 29.6 20.8 34.8 31.3 19.9
ViT-B/16 CoOp     ctpt        accuracy 72.5 93.9 89.3 63.1 69.0 83.7 19.2 65.1 45.0 40.4 66.6
ViT-B/16 CoOp     ctpt        ece      6.80 1.66 2.12 2.45 10.2 4.49 21.5 11.8 21.0 13.2 12.0
ViT-B/16 CoCoOp   zeroshot    accuracy 67.8 91.0 88.3 64.9 68.4 84.1 24.2 63.0 44.6 44.1 67.0
ViT-B/16 CoCoOp   zeroshot    ece      2.89 3.52 4.60 6.51 3.82 3.25 4.06 4.61 3.82 5.81 3.28
ViT-B/16 CoCoOp   tpt         accuracy 68.8 91.2 88.5 65.9 68.6 84.6 24.9 64.0 45.0 44.5 67.8
ViT-B/16 CoCoOp   tpt         ece      2.33 2.74 2.22 5.22 4.70 1.94 6.13 3.16 6.91 9.03 3.47
ViT-B/16 CoCoOp   ctpt        accuracy 68.4 91.4 88.8 64.9 69.3 84.2 24.6 63.6 44.7 44.3 67.1
ViT-B/16 CoCoOp   ctpt        ece      1.72 3.45 3.76 5.09 3.13 2.66 4.80 2.96 4.18 5.79 2.91
ViT-B/16 MaPLe    align       accuracy 72.1 94.1 90.5 68.0 72.1 87.6 25.5 68.1 47.9 44.8 69.8
ViT-B/16 MaPLe    align       ece      7.69 2.30 2.86 1.98 11.2 3.04 8.30 8.39 25.6 24.7 12.1
ViT-B/16 MaPLe    align+ctpt  accuracy 72.2 94.0 90.6 67.8 72.1 87.5 25.3 67.8 47.7 45.9 69.8
ViT-B/16 MaPLe    align+ctpt  ece      5.87 2.20 2.09 1.79 9.26 2.25 6.57 6.29 22.1 21.8 9.95
RN50     trained  coop        accuracy 63.3 86.5 87.0 55.3 61.4 75.6 15.1 58.1 37.3 26.2 59.0
RN50     trained  coop        atfd     0.64 0.60 0.65 0.51 0.69 0.58 0.43 0.51 0.41 0.33 0.55
RN50     trained  coop        ece      3.00 3.32 6.75 7.27 5.01 3.06 7.20 3.59 12.4 20.2 5.02
RN50     trained  coop+ctpt   accuracy 62.4 87.9 87.0 55.3 61.8 74.6 14.0 59.2 36.3 25.3 58.2
RN50     trained  coop+ctpt   atfd     0.92 0.91 0.66 0.74 0.75 0.67 0.60 0.64 0.65 0.56 0.71
RN50     trained  coop+ctpt   ece      1.48 3.09 6.03 1.79 3.55 2.98 7.01 3.05 12.0 19.2 4.00
"""
_SHIFTS = """
RN50     photo    zeroshot    accuracy 21.7 51.4 56.0 33.3
RN50     photo    zeroshot    ece      21.3 3.33 2.07 3.15
RN50     photo    tpt         accuracy 25.2 54.6 58.9 35.1
RN50     photo    tpt         ece      31.0 13.1 9.18 13.7
RN50     photo    ctpt        accuracy 23.4 54.7 58.0 35.1
RN50     photo    ctpt        ece      25.4 8.58 4.57 9.70
RN50     ensemble zeroshot    accuracy 22.7 52.5 57.9 34.7
RN50     ensemble zeroshot    ece      17.0 2.68 5.64 10.9
RN50     ensemble tpt         accuracy 26.9 55.0 60.4 35.6
RN50     ensemble tpt         ece      29.1 12.7 7.50 14.0
RN50     ensemble ctpt        accuracy 25.6 54.8 59.7 35.7
RN50     ensemble ctpt        ece      27.0 9.84 5.17 12.2
ViT-B/16 photo    zeroshot    accuracy 47.8 60.8 74.0 46.1
ViT-B/16 photo    zeroshot    ece      8.61 3.01 3.58 4.95
ViT-B/16 photo    tpt         accuracy 52.6 63.0 76.7 47.5
ViT-B/16 photo    tpt         ece      16.4 11.1 4.36 16.1
ViT-B/16 photo    ctpt        accuracy 51.6 62.7 76.0 47.9
ViT-B/16 photo    ctpt        ece      8.16 6.23 1.54 7.35
ViT-B/16 ensemble zeroshot    accuracy 50.9 62.0 74.5 46.0
ViT-B/16 ensemble zeroshot    ece      8.85 3.01 2.85 9.70
ViT-B/16 ensemble tpt         accuracy 54.2 63.9 78.2 48.5
ViT-B/16 ensemble tpt         ece      13.5 11.2 3.64 15.3
ViT-B/16 ensemble ctpt        accuracy 52.9 63.4 78.0 48.5
ViT-B/16 ensemble ctpt        ece      10.9 8.38 1.40 12.6
ViT-B/16 MaPLe    align       accuracy 55.8 65.3 78.5 -
ViT-B/16 MaPLe    align       ece      16.1 10.8 4.70 16.8
ViT-B/16 MaPLe    align+ctpt  accuracy 55.6 65.1 78.6 50.2
ViT-B/16 MaPLe    align+ctpt  ece      13.1 7.10 2.98 12.8
"""
# The appendix does not name the backbone of its Table 2. Its TPT accuracies are RN50's.
_SWAP = """
ViT-B/16 photo    upl         accuracy         93.01 47.53 73.10 93.13 73.25
ViT-B/16 photo    swap        accuracy         93.79 48.46 74.23 92.58 74.94
RN50     photo    swap        accuracy         89.90 47.34 70.22 89.14 65.66
RN50     photo    swap        confidence_right 84.52 69.68 74.80 79.54 74.22
RN50     photo    swap        confidence_wrong 49.46 45.21 43.95 48.90 39.01
"""


@cache
def figures() -> dict[tuple[str, ...], float]:
    """Values by backbone, starting prompt, method, metric and data set."""
    tables = ((_FINE_GRAINED, FINE_GRAINED), (_SHIFTS, SHIFTS), (_SWAP, SWAP_SETS))
    return {
        (*words[:4], dataset): float(value)
        for table, datasets in tables
        for words in map(str.split, table.strip().splitlines())
        for dataset, value in zip(datasets, words[4:], strict=True)
        if value != "-"
    }
