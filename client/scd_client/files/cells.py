"""What the text of one cell says."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

Mark = Literal[".", ","]

_GAP = "[ \u00a0\u202f']"
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:(?:[{other}]|{_GAP})\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+){_EXPONENT}",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
_GROUPING = {mark: re.compile(f"[{other}]|{_GAP}") for mark, other in (".,", ",.")}
_MISSING = re.compile(r"|[-+]?(?:nan|inf|infinity)|n/?a|null|none|-+|\?|#[a-z][a-z/0]*[!?]?", re.IGNORECASE)
_FIGURE = re.compile(r"[-+\u2212(\[]* *[.,]?\d")
_VECTOR = re.compile(r"[(\[](.+)[)\]]", re.DOTALL)
_FLAGS = {"true": True, "t": True, "yes": True, "y": True, "false": False, "f": False, "no": False, "n": False}


class BadCell(Exception):
    """Why a cell cannot be read. Whoever knows its row and column says them."""


def clean(text: str) -> str:
    return unicodedata.normalize("NFC", text.rstrip("\0").strip())


def is_missing(text: str) -> bool:
    """Whether a cell is empty, or holds what programs write in place of a number."""
    return bool(_MISSING.fullmatch(text))


def is_figure(text: str) -> bool:
    """Whether a cell starts as numbers, dates and vectors do, and names do not."""
    return bool(_FIGURE.match(text))


def is_numeric(text: str) -> bool:
    """Whether a cell is a number under either decimal mark, or a vector."""
    return _parse(text, ".") is not None or _parse(text, ",") is not None or vector(text) is not None


def flag(text: str) -> bool:
    if (word := _FLAGS.get(text.casefold())) is not None:
        return word
    if (number := _parse(text.replace(",", "."), ".")) in (0, 1):
        return bool(number)
    raise BadCell("is not true, false, 1 or 0")


def vector(text: str) -> tuple[int | float, ...] | None:
    """As Python and NumPy print them: `(1, 2)`, `[0.5 1.5]`."""
    if not (inside := _VECTOR.fullmatch(text)):
        return None
    parts = inside[1].replace(",", " ").split()
    numbers = tuple(number for part in parts if (number := _parse(part, ".")) is not None)
    # Accountants write -1.5 as (1.5), and Python would have written (1.5,).
    is_bracketed_number = text[0] == "(" and ", " not in text and not text.endswith(",)") and " " not in text
    if is_bracketed_number and (len(parts) == 1 or "." in text):
        return None
    return numbers if parts and len(numbers) == len(parts) else None


class Numbers:
    """Reads a file's numbers. One decimal mark holds for all of them, and the first that shows it decides."""

    def __init__(self, mark: Mark | None = None) -> None:
        self.mark = mark

    def settle(self, texts: Iterable[str]) -> None:
        for text in texts:
            if self.mark is not None:
                return
            point, comma = _parse(text, "."), _parse(text, ",")
            if (point is None) != (comma is None):
                self.mark = "." if comma is None else ","

    def read(self, text: str) -> int | float | None:
        """None if the text is no number at all."""
        number = _parse(text, self.mark or ".")
        if number is None:
            if _parse(text, "." if self.mark == "," else ",") is not None:
                raise BadCell(f"is not written with {self.mark or '.'!r} as its decimal mark, as the other numbers are")
        elif self.mark is None:
            if "," in text:
                raise BadCell("could have a decimal or a thousands comma; give --decimal , or --decimal .")
            if "." in text:
                self.mark = "."
        return number


def _parse(text: str, mark: Mark) -> int | float | None:
    text = text.replace("\u2212", "-")
    if text.endswith("%"):
        text = f"{text[:-1].rstrip()}e-2"
    if len(text) > 400 or not _NUMBER[mark].fullmatch(text):
        return None
    plain = _GROUPING[mark].sub("", text).replace(mark, ".")
    if plain.lstrip("+-").isdigit():
        return int(plain)
    number = float(plain)
    return int(number) if number.is_integer() and abs(number) <= 2**53 else number
