"""What the text of one cell says."""

import re
import unicodedata

from scd_client.files.options import Mark

MISSING = "(?i)^(|[-+]?nan|n/?a|null|none|-+|[?\u2013\u2014]|#[a-z][a-z/0]*[!?]?)$"
FLAG_WORDS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "1,0"), True)
FLAG_WORDS |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "0,0", ""), False)

_GROUPING = {mark: re.compile(f"[{other} \u00a0\u202f'\u2019]") for mark, other in (".,", ",.")}
_NUMBER = {
    mark: re.compile(rf"[-+]?((\d+|[1-9]\d?\d?({gap.pattern}\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?", re.A)
    for mark, gap in _GROUPING.items()
}
_CURRENCY = re.compile(r"\s?[$€£¥]\s?")
_ACCOUNTANTS_MINUS = re.compile(r"^\(([\d,]*\.\d+)\)$")

is_missing = re.compile(MISSING).match
"""Whether a cell is empty, or holds what programs write in place of a number."""
is_figure = re.compile(r"[-+\u2212(\[$€£¥ ]*[.,]?\d|-?inf\Z").match
"""Whether a cell starts as numbers, dates and vectors do, and names do not."""
_is_vector = re.compile(r"\[.+\]|\((?!\d+\)|[\d,]*\.\d*\)).+\)", re.DOTALL).fullmatch  # one number in brackets is none


def clean(text: str) -> str:
    return unicodedata.normalize("NFC", text.rstrip("\0").strip())


def is_numeric(text: str) -> bool:
    """Whether a cell is a number under either decimal mark, or a vector."""
    return _number(text, ".") is not None or _number(text, ",") is not None or _vector(text) is not None


def decimal_mark(columns: list[list[str]]) -> Mark | None:
    """The one that more cells need. Failing that 1.234 has a decimal point, unless it stands among numbers like 987."""
    if lead := sum((_number(text, ".") is None) - (_number(text, ",") is None) for cells in columns for text in cells):
        return "," if lead > 0 else "."
    dotted = [cells for cells in columns if any("." in text and _number(text, ".") for text in cells)]
    return "." if dotted and not any(len(text) == 3 and text.isdigit() for cells in dotted for text in cells) else None


def value(text: str, mark: Mark | None) -> int | float | tuple[int | float, ...]:
    """A number or a vector. Without a mark, only one that cannot be taken two ways."""
    readings = {_number(text, each) for each in mark or ".,"} - {None}
    if len(readings) > 1:
        sign = "comma" if "," in text else "point"
        raise ValueError(f"could have a decimal or a thousands {sign}; give --decimal , or --decimal .")
    if (found := readings.pop() if readings else _vector(text)) is not None:
        return found
    raise ValueError(f"is not written with {mark!r} as its decimal mark" if is_numeric(text) else "is not a number")


def _vector(text: str) -> tuple[int | float, ...] | None:
    """As Python and NumPy print them: `(1, 2)`, `[0.5 1.5]`."""
    parts = text[1:-1].replace(",", " ").split() if _is_vector(text) else []
    numbers = tuple(number for part in parts if (number := _number(part, ".")) is not None)
    return numbers if parts and len(numbers) == len(parts) else None


def _number(text: str, mark: str) -> int | float | None:
    text = _ACCOUNTANTS_MINUS.sub(r"-\1", _CURRENCY.sub("", text, 1)).replace("\u2212", "-")
    text = f"{text[:-1].rstrip()}e-2" if text.endswith("%") else text
    if len(text) > 300 or not _NUMBER[mark].fullmatch(text):
        return None
    plain = _GROUPING[mark].sub("", text).replace(mark, ".")
    number = int(plain) if plain.lstrip("+-").isdigit() else float(plain)
    return int(number) if number % 1 == 0 and abs(number) <= 2**53 else number
