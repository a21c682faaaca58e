"""What a column's cells say about its type and spelling, gathered batch by batch in bounded memory."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from fitd.columns import Array
from fitd.data.parsing.cells import Cells
from fitd.data.parsing.dates import moments
from fitd.data.parsing.numbers import EXACT_DIGITS, Numeral, numeral
from fitd.data.parsing.vectorized import Strings, bytes_of, distinct, is_digit, spread, uses
from fitd.data.parsing.words import BOOLEANS, is_missing, tidy
from fitd.specs.dataset import DateOrder, DecimalMark

FEW = 32
_MOST_WORDS = 500
# A failed sum is no value, but it is no sign of a category either.
_FAULT = re.compile(r"[+-]?(?:inf|infinity|∞)|#[A-ZА-Я/0_]+[!?]|#{3,}", re.IGNORECASE)
_SHORT = 8
_numeral = lru_cache(maxsize=1000)(numeral)  # Thousands of columns may hold the same few short numbers.


class Evidence:
    def __init__(self, missing: Iterable[str] = (), date_format: str | None = None) -> None:
        self._missing = frozenset(missing)
        self._date_format = date_format
        self.kinds = Counter[str]()  # cells that are a number, datetime, boolean, array, word or fault
        self.few: set[str | float] | None = set()  # the distinct cells, while they are few
        self.gaps: set[str] = set()  # the spellings of a missing value
        self.words = Counter[str]()  # the first few hundred
        self.shapes: set[tuple[int, ...]] = set()
        self.quoted: set[bool] = set()
        self.units = Counter[str]()
        self.decimals = Counter[DecimalMark]()  # cells that fit only this decimal mark
        self.grouped: set[str] = set()  # marks that were seen to separate thousands
        self.ambiguous = Counter[str]()  # cells such as 1,234, by their mark
        self.ambiguous_numbers: dict[str, str] = {}  # an example for each mark
        self.widths: set[int] = set()  # of cells that are bare digits
        self.has_codes = self.has_leading_zeros = self.has_fractions = False
        self.orders = Counter[frozenset[DateOrder]]()  # dates, by the orders that fit them
        self.ambiguous_date: str | None = None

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
            self.has_fractions = self.has_fractions or bool((numbers != np.rint(numbers)).any())
            if self.few is not None:
                self._remember(np.unique(numbers)[: FEW + 1].tolist())
        if cells.text is not None and cells.text.null_count < len(cells):
            self._add_text(cells, cells.text)

    def _add_text(self, cells: Cells, text: Strings) -> None:
        """Each cell could go to `_add_each`; the other ways are quicker for many distinct cells of one kind."""
        first = text[: FEW + 8].to_pylist()
        self._remember(filter(None, first))
        if self.few is not None and len(text) > len(first):
            self._remember(cells.distinct[1][: FEW + 1].to_pylist())
        # A wide table has few rows, so few distinct cells, though they are measurements.
        is_measured = self.few is not None and 10 <= len(text) < 2 * len(self.few) and cells.floats is not None
        if (self.few is not None and not is_measured) or (
            self._date_format and any(map(self._is_compact_date, filter(None, first)))
        ):
            self._add_each(*cells.distinct)
        elif cells.floats is not None and self._add_floats(text, cells.floats, first):
            if not np.isfinite(cells.floats).all():
                self._add_words(Cells(text.filter(~np.isfinite(cells.floats))))
        elif any(numeral(tidy(cell)) for cell in spread(text, 30)):
            self._add_patterns(cells, text)
        else:
            self._add_words(cells)

    def _add_floats(self, text: Strings, floats: Array, first: list[str | None]) -> bool:
        """For numbers as programs write them, if that is sure to say all that there is to know of them."""
        is_number = np.isfinite(floats)
        count = int(np.count_nonzero(is_number))
        found = (numeral(cell) for cell in first if cell and "." in cell)
        if not self.decimals[","] and (self.decimals["."] or any(one and list(one.digits) == ["."] for one in found)):
            self.has_fractions = self.has_fractions or any("." in cell for cell in first if cell)
            if self.has_fractions:
                self.kinds["number"] += count
                self.decimals["."] += count
            return self.has_fractions
        offsets, data = bytes_of(text)
        starts, widths = offsets[:-1][is_number], np.diff(offsets)[is_number]
        zeros = starts[(data[starts] == ord("0")) & (widths > 1)]
        if not count or widths.max() > EXACT_DIGITS or is_digit(data[zeros + 1]).any() or (data == ord(".")).any():
            return False
        self.kinds["number"] += count
        self.widths |= {int(widths.min()), int(widths.max())}
        return True

    def _add_patterns(self, cells: Cells, text: Strings) -> None:
        codes, numerals, _ = cells.patterns
        for code, (found, count) in enumerate(zip(numerals, uses(codes, len(numerals)).tolist(), strict=True)):
            if found:
                if found.is_ambiguous and found.marks not in self.ambiguous_numbers:
                    self.ambiguous_numbers[found.marks] = text[int(np.argmax(codes == code))].as_py()
                self._add_numeral(found, count)
        if None in numerals:
            self._add_words(Cells(text.filter(np.array([*(found is None for found in numerals), False])[codes])))

    def _add_words(self, cells: Cells) -> None:
        """For cells of which few, if any, are numbers."""
        assert cells.text is not None
        if not self._date_format and cells.iso_moments is not None:
            self.kinds["datetime"] += len(cells) - cells.text.null_count
            return
        if not self._date_format and cells.days_and_clocks:
            days, clocks = cells.days_and_clocks
            self._add_each(*distinct(days))
            self._add_each(*distinct(cells.text.filter(np.isnan(clocks))))
            return
        codes, levels = cells.distinct
        if len(levels) > _MOST_WORDS and not any(moments(tidy(one), self._date_format) for one in spread(levels, 100)):
            # Ids or free text. So many words make it no number or date, whatever else is among them.
            most = _MOST_WORDS if len(self.words) < _MOST_WORDS else 0
            self.kinds["word"] += int(np.count_nonzero(codes >= most))
            codes, levels = codes[codes < most], levels[:most]
        self._add_each(codes, levels)

    def _add_each(self, codes: Array, levels: Strings) -> None:
        for text, count in zip(map(tidy, levels.to_pylist()), uses(codes, len(levels)).tolist(), strict=True):
            if text in self._missing or is_missing(text):
                if text and len(self.gaps) < FEW:
                    self.gaps.add(text)
            elif (found := _numeral(text) if len(text) < _SHORT else numeral(text)) and not self._is_compact_date(text):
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
        if self.few is not None:
            self.few.update(cells)
            if len(self.few) > FEW or any(isinstance(cell, str) and len(cell) > 200 for cell in self.few):
                self.few = None
