"""Title rows above a CSV file's header."""

import pytest
from ctpt.datasets.folder import read_folder

from support import save_picture


@pytest.mark.parametrize("title", ["My photos\n\n", "sep=;\n", "Files;Truth\n"])
def test_a_title_above_a_csv_header_is_no_image(tmp_path, title):
    paths = [save_picture(tmp_path / f"{i}.jpg", i) for i in range(2)]
    (tmp_path / "mine.csv").write_text(f"{title}path;label\n0.jpg;cat\n1.jpg;dog")
    split = read_folder(tmp_path / "mine.csv", "test")
    assert (split.classes, split.samples) == (
        ["cat", "dog"],
        [(str(paths[0]), 0), (str(paths[1]), 1)],
    )
