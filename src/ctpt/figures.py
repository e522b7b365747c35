"""What the pictures share: their colours, their panels, and saving them as PNG and PDF."""

import math
import warnings
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib import font_manager, ft2font
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from ctpt.files import atomic

# Paul Tol's colours, which readers with a colour deficiency can tell apart.
COLOURS = ("#4477aa", "#ee6677", "#228833", "#ccbb44", "#66ccee", "#aa3377", "#555555", "#ee7733")


def save_figure(figure: Figure, path_without_suffix: Path | str) -> None:
    """Write a PNG and a PDF, each whole or not at all."""
    path = Path(path_without_suffix)
    path.parent.mkdir(parents=True, exist_ok=True)
    _add_fonts(figure)
    # Publishers refuse Type 3 fonts, which are matplotlib's default.
    with matplotlib.rc_context({"pdf.fonttype": 42}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        for suffix, metadata in ((".png", {}), (".pdf", {"CreationDate": None})):
            with atomic(path.with_name(path.name + suffix)) as scratch:
                figure.savefig(scratch, dpi=150, metadata=metadata)


def panels(
    count: int, columns: int = 4, size: tuple[float, float] = (3.4, 3.1)
) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels of `size` inches, in rows of up to `columns`."""
    rows = math.ceil(count / columns)
    columns = min(count, columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def literal(text: str) -> str:
    """`text` as matplotlib must be given it, so that `$` starts no formula."""
    return text.replace("$", r"\$")


def _add_fonts(figure: Figure) -> None:
    """Give each text the installed fonts that its script needs. If none has it, spell it out."""
    for text in figure.findobj(Text):
        main = font_manager.findfont(text.get_fontproperties())
        lacking = {c for c in text.get_text() if c != "\n" and ord(c) not in _characters(main)}
        fonts = {character: _family_with(character) for character in sorted(lacking)}
        if fonts:
            escapes = {ord(c): ascii(c)[1:-1] for c, family in fonts.items() if family is None}
            text.set_text(text.get_text().translate(escapes))
            text.set_fontfamily(
                [*text.get_fontfamily(), *sorted(set(filter(None, fonts.values())))]
            )


def _family_with(character: str) -> str | None:
    fonts = (font for font in font_manager.fontManager.ttflist if "Last Resort" not in font.name)
    return next((font.name for font in fonts if ord(character) in _characters(font.fname)), None)


@cache
def _characters(font_file: str) -> frozenset[int]:
    try:
        return frozenset(ft2font.FT2Font(font_file).get_charmap())
    except OSError, RuntimeError:  # removed since matplotlib listed it
        return frozenset()
