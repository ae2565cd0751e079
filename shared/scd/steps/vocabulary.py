"""Numbers symbols in the order in which they first appear, so that their names play no part in any verdict."""

from collections.abc import Iterable, Mapping
from itertools import islice, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scd.errors import LimitExceeded
from scd.limits import MAX_SYMBOLS
from scd.saving.snapshot import kept
from scd.steps.columns import Column

Codes = NDArray[np.int32]

UNLISTED = -1

_SMALL = 1 << 20  # integers from 0 up to here are looked up in an array
_WORTH_AN_ARRAY = 64
_WORTH_A_PREVIEW = 1024


@kept
class Vocabulary:
    def __init__(self, symbols: Iterable[Any] = ()) -> None:
        """`symbols` continues from an earlier vocabulary's, also after a trip through JSON."""
        self.symbols: list[Any] = [tuple(symbol) if isinstance(symbol, list) else symbol for symbol in symbols]
        self.codes: dict[Any, int] = {symbol: code for code, symbol in enumerate(self.symbols)}
        self._codes_of_small: Codes = np.full(1, -1, np.int32)

    def __len__(self) -> int:
        return len(self.symbols)

    def __getstate__(self) -> dict[str, Any]:
        return {"symbols": self.symbols}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Vocabulary.__init__(self, state["symbols"])

    def encode(self, columns: Mapping[str, Column]) -> list[Codes]:
        """The codes of discrete columns, by field. New symbols are added, or none if they would pass the limit."""
        length = len(next(iter(columns.values())))
        if not self.symbols and length > _WORTH_A_PREVIEW:
            # Known symbols are looked up much faster than new ones, and most show early.
            self.encode({field: column[: min(length // 16, MAX_SYMBOLS // 3)] for field, column in columns.items()})
        coded = [self._look_up(column) for column in columns.values()]
        if all(codes.min() >= 0 for codes in coded):
            return coded
        steps, fields = np.nonzero(np.stack(coded, axis=1) < 0)
        unknown = np.empty(len(steps), object)
        for field, column in enumerate(columns.values()):
            entries = _entries(column[steps[fields == field]])
            unknown[fields == field] = np.fromiter(entries, object, len(entries))
        new = [symbol for symbol in dict.fromkeys(unknown.tolist()) if symbol not in self.codes]
        if len(self) + len(new) > MAX_SYMBOLS:
            first = unknown.tolist().index(new[MAX_SYMBOLS - len(self)])
            cause = f"is past the limit of {MAX_SYMBOLS:,} distinct symbols in a stream"
            raise LimitExceeded(cause, next(islice(columns, fields[first], None)), int(steps[first]))
        self.codes.update(zip(new, range(len(self), len(self) + len(new)), strict=True))
        self.symbols += new
        found = self._look_up_entries(unknown.tolist())
        for field, codes in enumerate(coded):
            codes[steps[fields == field]] = found[fields == field]
        return coded

    def encode_texts(self, texts: Column) -> NDArray[np.float64]:
        """The codes of a table's text, with NaN for None. Once the vocabulary is full, all new values are UNLISTED."""
        cells = texts.ravel().tolist()
        codes: dict[Any, float] = dict.fromkeys(cells, np.nan)
        for text in codes:
            if text is not None:
                if text not in self.codes and len(self) < MAX_SYMBOLS:
                    self.codes[text] = len(self)
                    self.symbols.append(text)
                codes[text] = self.codes.get(text, UNLISTED)
        return np.fromiter(map(codes.__getitem__, cells), np.float64, len(cells)).reshape(texts.shape)

    def code_of(self, plain: Any) -> int:
        """The inverse of `plain`; -1 for a symbol not seen."""
        return self.codes.get(tuple(plain) if isinstance(plain, list) else plain, -1)

    def plain(self, code: int) -> Any:
        """A symbol as a JSON value."""
        symbol = self.symbols[code]
        return list(symbol) if isinstance(symbol, tuple) else symbol

    def _look_up(self, column: Column) -> Codes:
        """-1 stands for a symbol that may be new."""
        if column.dtype != np.int64 or column.ndim > 1 or len(column) < _WORTH_AN_ARRAY:
            return self._look_up_entries(_entries(column))
        largest = int(column.view(np.uint64).max())
        if largest >= _SMALL:
            return self._look_up_entries(column.tolist())
        if (missing := largest + 1 - len(self._codes_of_small)) > 0:
            self._codes_of_small = np.append(self._codes_of_small, np.full(missing, -1, np.int32))
        codes = self._codes_of_small.take(column)
        if codes.min() < 0:
            unlisted = np.flatnonzero(np.bincount(column[codes < 0]))
            self._codes_of_small[unlisted] = self._look_up_entries(unlisted.tolist())
            codes = self._codes_of_small.take(column)
        return codes

    def _look_up_entries(self, entries: list[Any]) -> Codes:
        return np.fromiter(map(self.codes.get, entries, repeat(-1)), np.int32, len(entries))


def _entries(column: Column) -> list[Any]:
    entries: list[Any] = list(zip(*column.T.tolist(), strict=True)) if column.ndim > 1 else column.tolist()
    return entries
