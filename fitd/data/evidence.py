"""What a column's cells say about its type and spelling, gathered batch by batch in bounded memory."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow.compute as pc

from fitd.columns import Array
from fitd.data.cast import iso_moments
from fitd.data.cells import Cells
from fitd.data.dates import moments
from fitd.data.numbers import Numeral, numeral
from fitd.data.patterns import Strings, distinct, spread
from fitd.data.words import BOOLEANS, is_missing, tidy
from fitd.specs.dataset import DateOrder, DecimalMark

FEW = 64
_MOST_WORDS = 500
# A failed sum is no value, but it is no sign of a category either.
_FAULT = re.compile(r"[+-]?(?:inf|infinity|∞)|#[A-ZА-Я/0_]+[!?]|#{3,}", re.IGNORECASE)


class Evidence:
    def __init__(self, missing: Iterable[str] = (), date_format: str | None = None) -> None:
        self._missing = frozenset(missing)
        self._date_format = date_format
        self.kinds = Counter[str]()  # cells that are a number, datetime, boolean, array, word or fault
        self.gaps: set[str] = set()  # the spellings of a missing value
        self.few: set[str | float] | None = set()  # the distinct cells, while they are few
        self.words = Counter[str]()  # the first few hundred
        self.shapes: set[tuple[int, ...]] = set()
        self.quoted: set[bool] = set()
        self.units = Counter[str]()
        self.decimals = Counter[DecimalMark]()  # cells that fit only this decimal mark
        self.grouped: set[str] = set()  # marks that were seen to separate thousands
        self.ambiguous = Counter[str]()  # cells such as 1,234, by their mark
        self.widths: set[int] = set()  # of cells that are bare digits
        self.has_codes = self.has_leading_zeros = self.has_fractions = False
        self.orders = Counter[frozenset[DateOrder]]()  # dates, by the orders that fit them
        self.ambiguous_date: str | None = None
        self.ambiguous_numbers: dict[str, str] = {}  # an example for each mark

    def add(self, cells: Cells) -> None:
        if cells.quoted is not None:
            self.quoted.add(cells.quoted)
        if cells.arrays is not None:
            self.kinds["array"] += len(cells)
            self.shapes.add(cells.arrays.shape[1:])
        if cells.numbers is not None:
            numbers = cells.numbers[np.isfinite(cells.numbers)]
            if cells.quoted and len(numbers):  # Strings and numbers are mixed.
                self.quoted.add(False)
            self.kinds["number"] += len(numbers)
            self.has_fractions = self.has_fractions or bool((numbers % 1).any())
            if self.few is not None:
                self._remember(np.unique(numbers)[: FEW + 1].tolist())
        if cells.text is not None and cells.text.null_count < len(cells):
            self._add_text(cells)

    def _add_text(self, cells: Cells) -> None:
        text = cells.text
        assert text is not None
        if self.few is None and self.has_fractions and set(+self.decimals) == {"."} and cells.floats is not None:
            # More of the same: nothing in plain numbers can change what is known of this column.
            count = int(np.count_nonzero(np.isfinite(cells.floats)))
            self.kinds["number"] += count
            self.decimals["."] += count
            return
        if self._date_format and any(self._is_compact_date(tidy(cell)) for cell in spread(text, 20) if cell):
            codes, levels = cells.distinct
            self._add_each(levels, _counts(codes, len(levels)))
            return
        if self.few is not None and len(pc.unique(text[: 4 * FEW])) > FEW + 1:
            self.few = None
        if self.few is not None:
            codes, levels = cells.distinct
            self._remember(levels[: FEW + 1].to_pylist())
            if len(levels) <= FEW // 4:
                self._add_each(levels, _counts(codes, len(levels)))
                return
        codes, numerals, _ = cells.patterns
        for code, (found, count) in enumerate(zip(numerals, _counts(codes, len(numerals)).tolist(), strict=True)):
            if found:
                if found.is_ambiguous and found.marks not in self.ambiguous_numbers:
                    self.ambiguous_numbers[found.marks] = text[int(np.argmax(codes == code))].as_py()
                self._add_numeral(found, count)
        if None in numerals:
            is_other = np.array([*(found is None for found in numerals), False])[codes]
            codes, levels = distinct(text.filter(is_other)) if any(numerals) else cells.distinct
            self._add_others(levels, _counts(codes, len(levels)))

    def _add_others(self, levels: Strings, counts: Array) -> None:
        """Distinct cells that are not numbers."""
        if len(levels) > FEW and not self._date_format and iso_moments(levels) is not None:
            self.kinds["datetime"] += int(counts.sum())
        elif len(levels) > _MOST_WORDS and not any(
            moments(tidy(one), self._date_format) for one in spread(levels, 200)
        ):
            self._add_each(levels[:_MOST_WORDS], counts[:_MOST_WORDS])
            self.kinds["word"] += int(counts[_MOST_WORDS:].sum())
        else:
            self._add_each(levels, counts)

    def _add_each(self, levels: Strings, counts: Array) -> None:
        for text, count in zip(map(tidy, levels.to_pylist()), counts.tolist(), strict=True):
            if text in self._missing or is_missing(text):
                if text and len(self.gaps) < FEW:
                    self.gaps.add(text)
            elif (found := numeral(text)) and not self._is_compact_date(text):
                if found.is_ambiguous:
                    self.ambiguous_numbers.setdefault(found.marks, text)
                self._add_numeral(found, count)
            elif meanings := moments(text, self._date_format):
                self.kinds["datetime"] += count
                if None not in meanings:
                    self.orders[frozenset(order for order in meanings if order)] += count
                    if len(set(meanings.values())) > 1:
                        self.ambiguous_date = self.ambiguous_date or text
            elif _FAULT.fullmatch(text):
                self.kinds["fault"] += count
            else:
                self.kinds["boolean" if text.lower() in BOOLEANS else "word"] += count
                if len(self.words) < _MOST_WORDS or text in self.words:
                    self.words[text[:100]] += count

    def _is_compact_date(self, text: str) -> bool:
        """Such as 20240131, which is a number unless `date_format` says otherwise."""
        return bool(self._date_format and text.isdigit() and moments(text, self._date_format))

    def _add_numeral(self, found: Numeral, count: int) -> None:
        self.kinds["number"] += count
        if found.unit:
            self.units[found.unit if found.unit in self.units or len(self.units) < FEW else "…"] += count
        mark, digits = next(iter(found.digits.items()))
        if found.is_ambiguous:
            self.ambiguous[found.marks] += count
        elif found.marks:
            self.decimals[mark] += count
            self.grouped.update(found.marks.replace(mark, ""))
        elif not found.negative and not found.unit:
            self.widths.add(len(digits))
        self.has_codes |= found.is_code
        self.has_leading_zeros |= found.is_code and digits[0] == "0"
        self.has_fractions |= not found.is_ambiguous and "." in digits

    def _remember(self, cells: Iterable[str | float]) -> None:
        assert self.few is not None
        self.few.update(cells)
        if len(self.few) > FEW or any(isinstance(cell, str) and len(cell) > 200 for cell in self.few):
            self.few = None


def _counts(codes: Array, levels: int) -> Array:
    return np.bincount(codes + 1, minlength=levels + 1)[1:]
