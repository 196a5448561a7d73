"""A PDF that can show any text, with fonts that come with logops rather than with the system."""

import unicodedata
from pathlib import Path
from typing import Any

import noto_cjk_sans_jp_regular
import pymupdf_fonts
from fpdf import FPDF

from pipeline.reports.summary import INK, LINE

# FiraGO has Latin, Greek, Cyrillic, Arabic, Hebrew, Devanagari, Thai and Georgian.
REGULAR, BOLD = "figo", "figbo"
FALLBACKS = ("cjk", "symbol2", "symbol1", "notos")
EMOJI_STYLE = "\ufe0f"  # Asks for the sign before it in colour, and says nothing itself.


class Canvas(FPDF):
    def __init__(self, scratch: Path) -> None:
        """`scratch` is a folder for font files, and must last until the PDF is written."""
        super().__init__(format="A4")
        self.scratch = scratch
        self.unused_fonts = list(FALLBACKS)
        self.alias_nb_pages(None)  # type: ignore[arg-type]  # Or "{nb}" would become a number.
        self.c_margin = 0
        self.add_font(REGULAR, "", self.font_file(REGULAR))
        self.add_font(REGULAR, "B", self.font_file(BOLD))
        self.known: set[int] = set(self.glyphs(REGULAR))

    def font_file(self, name: str) -> Path:
        if name == "cjk":
            return Path(str(noto_cjk_sans_jp_regular.FONT_PATH))
        path = self.scratch / f"{name}.ttf"
        path.write_bytes(pymupdf_fonts.myfont(name))
        return path

    def glyphs(self, name: str) -> Any:
        return self.fonts[name].cmap  # type: ignore[union-attr]

    def shown(self, character: str) -> str:
        """The character if a font has it, and otherwise its code, which loses nothing."""
        code = f"U+{ord(character):04X}"
        if not character.isprintable() and character not in "\u200c\u200d\u00a0\u3000":
            return ascii(character)[1:-1]
        while ord(character) not in self.known and self.unused_fonts:  # They are slow to load.
            name = self.unused_fonts.pop(0)
            self.add_font(name, "", self.font_file(name))
            self.known.update(self.glyphs(name))
            loaded = [each for each in FALLBACKS if each not in self.unused_fonts]
            self.set_fallback_fonts(loaded, exact_match=False)
        if ord(character) in self.known:
            return character
        if unicodedata.category(character) == "So":
            return f"[{unicodedata.name(character).lower()} {code}]"
        return f"[{code}]"

    def pen(self, size: float, colour: str = INK, *, bold: bool = False) -> None:
        self.set_font(REGULAR, "B" if bold else "", size)
        self.set_text_color(colour)

    def wrap(self, text: str, width: float) -> list[str]:
        """Any text as lines that fit the width and can be put on the page."""
        safe = "".join(map(self.shown, text.replace(EMOJI_STYLE, "")))
        self.shape(safe)
        lines: Any = self.multi_cell(width, 1, safe, align="L", dry_run=True, output="LINES")
        return list(lines)

    def put(self, x: float, y: float, width: float, text: str, align: str = "L") -> None:
        """Write one line, with `y` as its middle."""
        self.shape(text)
        self.set_xy(x, y - 2)
        self.cell(width, 4, text, align=align)

    def shape(self, text: str) -> None:
        # Shaping joins Arabic letters and orders right-to-left text. ASCII is quicker without.
        self.set_text_shaping(not text.isascii())

    def box(self, x: float, y: float, w: float, h: float, colour: str, radius: float = 0) -> None:
        self.set_fill_color(colour)
        self.rect(x, y, w, h, "F", round_corners=bool(radius), corner_radius=radius)

    def rule(self, left: float, right: float, y: float, colour: str = LINE) -> None:
        self.set_draw_color(colour)
        self.set_line_width(0.15)
        self.line(left, y, right, y)
