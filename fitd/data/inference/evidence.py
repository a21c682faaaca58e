"""What a column's cells say about its type and spelling, gathered batch by batch in bounded memory."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from fitd.columns import Array
from fitd.data.inference.notation import NotationEvidence, could_be_quantity
from fitd.data.parsing.cells import Cells, cell_text
from fitd.data.parsing.dates import DATE_DIGITS, compact_timestamp, timestamps, zone_offset
from fitd.data.parsing.numbers import EXACT_DIGITS, Numeral, numeral
from fitd.data.parsing.vectorized import Strings, bytes_of, distinct, is_digit, level_counts, sample_cells
from fitd.data.parsing.words import BOOLEANS, is_missing, tidy
from fitd.specs.dataset import DateOrder, DecimalMark

_MOST_DISTINCT = 32  # cells, units or spellings of a missing value that are remembered
_MOST_WORDS = 500
# The result of a failed formula, such as #DIV/0!. It is no number, but it does not make the column a category.
_FORMULA_ERROR = re.compile(r"[+-]?(?:inf|infinity|∞)|#[A-ZА-Я/0_]+[!?]|#{3,}", re.IGNORECASE)
# Every number and date has a digit near its start, or the dash of an accounting zero. Other cells need no parsing.
_has_figure = re.compile(r"[^\d−–—－-]{0,40}+[\d−–—－-]").match
_cached_numeral = lru_cache(maxsize=1000)(numeral)  # Thousands of columns may hold the same few short numbers.


class Evidence:
    def __init__(self, missing: Iterable[str] = (), date_format: str | None = None) -> None:
        self._missing = frozenset(missing)
        self._date_format = date_format
        self.kinds: Counter[str] = Counter()  # cells that are a number, datetime, boolean, array, word or error
        self.distinct_cells: set[str | float] | None = set()  # None once they are many, or one is long
        self.missing_spellings: set[str] = set()
        self.words: Counter[str] = Counter()  # the first few hundred distinct cells of no other kind
        self.shapes: set[tuple[int, ...]] = set()
        self.quoted: set[bool] = set()  # the values that `Cells.quoted` has had
        self.units: Counter[str] = Counter()
        self.decimals: Counter[DecimalMark] = Counter()  # cells that fit only this decimal mark
        self.thousands_marks: set[str] = set()
        self.ambiguous: Counter[str] = Counter()  # cells such as 1,234, by their mark
        self.ambiguous_examples: dict[str, str] = {}  # an example for each mark
        self.widths: set[int] = set()  # of cells that are bare digits
        self.has_codes = self.has_leading_zeros = self.has_fractions = False
        self.date_orders: Counter[frozenset[DateOrder]] = Counter()  # dates, by the orders that fit them
        self.ambiguous_date: str | None = None
        self.has_zones = False
        self.compact_dates = 0  # numbers such as 20240131 that could be dates
        self.date_digits: int | None = None  # of one of those
        self.notation: NotationEvidence | None = None  # once cells such as `2h` or `5K` are more than strays
        self._quantities = 0  # such cells among `words`, each counted once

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
            if self.distinct_cells is not None:
                self._remember(np.unique(numbers)[: _MOST_DISTINCT + 1].tolist())
            some = numbers[:: len(numbers) // 4 + 1].tolist()
            if max(some, default=0) > 1e7:
                self._add_compact_dates(cells, list(map(cell_text, some)))
        if cells.text is not None and cells.text.null_count < len(cells):
            self._add_text(cells, cells.text)
            if self.units or 4 * self._quantities > len(self.words):
                self._add_notation(cells, cells.text)
            if self.kinds["datetime"] and not self.has_zones:
                self.has_zones = any(":" in cell and zone_offset(tidy(cell)) for cell in sample_cells(cells.text, 30))

    def _add_compact_dates(self, cells: Cells, some: list[str]) -> None:
        """`some` of the cells tell whether it is worth parsing them all."""
        digits = [text for cell in some if (text := cell.strip().removesuffix(".0")).isdigit()]
        dates = [text for text in digits if compact_timestamp(text) is not None]
        if 2 * len(dates) > len(digits):
            self.date_digits = len(dates[0])
            self.compact_dates += int(np.count_nonzero(~np.isnan(cells.compact_timestamps)))

    def _add_notation(self, cells: Cells, text: Strings) -> None:
        if 4 * self._quantities > len(self.words) or any(could_be_quantity(f"1 {unit}") for unit in self.units):
            self.notation = self.notation or NotationEvidence()
            for found, count, row in self.notation.add(cells):
                if found.is_ambiguous:
                    self.ambiguous_examples.setdefault(found.marks, text[row].as_py())
                self._add_marks(found, count)

    def _add_text(self, cells: Cells, text: Strings) -> None:
        """`_add_each` can take any cells. The other branches are fast paths for many distinct cells of one kind."""
        first = text[: _MOST_DISTINCT + 8].to_pylist()
        filled = list(filter(None, first))
        self._remember(filled, max(map(len, filled), default=0))
        if self.distinct_cells is not None and len(text) > len(first):
            levels = cells.distinct[1][: _MOST_DISTINCT + 1].to_pylist()
            self._remember(levels, max(map(len, levels)))
        # In a wide table of few rows even measurements have few distinct cells, and the fast path still pays.
        are_measurements = 10 <= len(text) < 2 * len(self.distinct_cells or ()) and cells.floats is not None
        has_compact_dates = self._date_format and any(map(self._is_compact_date, filled))
        if (self.distinct_cells is not None and not are_measurements) or has_compact_dates:
            self._add_each(*cells.distinct)
        elif cells.floats is not None and self._add_floats(text, cells.floats, filled):
            if not np.isfinite(cells.floats).all():
                self._add_words(Cells(text.filter(~np.isfinite(cells.floats))))
        elif any(numeral(tidy(cell)) for cell in sample_cells(text, 30)):
            self._add_number_formats(cells, text)
        else:
            self._add_words(cells)
        has_date_width = not self.widths.isdisjoint(DATE_DIGITS)
        if cells.numbers is None and (has_date_width or (filled and filled[0][8:] == ".0")):  # as pandas writes them
            self._add_compact_dates(cells, sample_cells(text.drop_null(), 30))

    def _add_floats(self, text: Strings, floats: Array, first: list[str]) -> bool:
        """For plain numbers. Returns False, and counts none, if their text may show more, such as leading zeros."""
        is_number = np.isfinite(floats)
        count = int(np.count_nonzero(is_number))
        found = (numeral(cell) for cell in first if "." in cell)
        if not self.decimals[","] and (self.decimals["."] or any(one and list(one.digits) == ["."] for one in found)):
            self.has_fractions = self.has_fractions or any("." in cell for cell in first)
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

    def _add_number_formats(self, cells: Cells, text: Strings) -> None:
        codes, numerals, *_ = cells.number_formats
        for code, (found, count) in enumerate(zip(numerals, level_counts(codes, len(numerals)).tolist(), strict=True)):
            if found:
                if found.is_ambiguous and found.marks not in self.ambiguous_examples:
                    self.ambiguous_examples[found.marks] = text[int(np.argmax(codes == code))].as_py()
                self._add_numeral(found, count)
        if None in numerals:
            self._add_words(Cells(text.filter(np.array([*(found is None for found in numerals), False])[codes])))

    def _add_words(self, cells: Cells) -> None:
        """For cells of which few, if any, are numbers."""
        assert cells.text is not None
        if not self._date_format and cells.iso_timestamps is not None:
            self.kinds["datetime"] += len(cells) - cells.text.null_count
            return
        if not self._date_format and cells.dates_and_times:
            dates, times = cells.dates_and_times
            self._add_each(*distinct(dates))
            self._add_each(*distinct(cells.text.filter(np.isnan(times))))
            return
        codes, levels = cells.distinct
        if len(levels) > _MOST_WORDS and not any(
            timestamps(tidy(one), self._date_format) for one in sample_cells(levels, 100)
        ):
            # Ids or free text. With so many words the type is settled, so the rest are counted without being parsed.
            most = _MOST_WORDS if len(self.words) < _MOST_WORDS else 0
            self.kinds["word"] += int(np.count_nonzero(codes >= most))
            codes, levels = codes[codes < most], levels[:most]
        self._add_each(codes, levels)

    def _add_each(self, codes: Array, levels: Strings) -> None:
        for text, count in zip(map(tidy, levels.to_pylist()), level_counts(codes, len(levels)).tolist(), strict=True):
            if text in self._missing or is_missing(text):
                if text and len(self.missing_spellings) < _MOST_DISTINCT:
                    self.missing_spellings.add(text)
            elif not _has_figure(text):
                self._add_word(text, count)
            elif (found := (_cached_numeral if len(text) < 8 else numeral)(text)) and not self._is_compact_date(text):
                if found.is_ambiguous:
                    self.ambiguous_examples.setdefault(found.marks, text)
                self._add_numeral(found, count)
            elif readings := timestamps(text, self._date_format):
                self.kinds["datetime"] += count
                if None not in readings:
                    self.date_orders[frozenset(order for order in readings if order)] += count
                    if len(set(readings.values())) > 1:
                        self.ambiguous_date = self.ambiguous_date or text
            else:
                is_new = len(self.words) < _MOST_WORDS and text not in self.words
                self._quantities += is_new and could_be_quantity(text)
                self._add_word(text, count)

    def _add_word(self, text: str, count: int) -> None:
        if _FORMULA_ERROR.fullmatch(text):
            self.kinds["error"] += count
        else:
            self.kinds["boolean" if text.lower() in BOOLEANS else "word"] += count
            if len(self.words) < _MOST_WORDS or text in self.words:
                self.words[text[:100]] += count

    def _is_compact_date(self, text: str) -> bool:
        """Such as 20240131, which is a number unless `date_format` says otherwise."""
        return bool(self._date_format and text.isdigit() and timestamps(text, self._date_format))

    def _add_numeral(self, found: Numeral, count: int) -> None:
        self.kinds["number"] += count
        if found.unit:
            self.units[found.unit if found.unit in self.units or len(self.units) < _MOST_DISTINCT else "…"] += count
        self._add_marks(found, count)
        digits = next(iter(found.digits.values()))
        if not (found.marks or found.negative or found.unit):
            self.widths.add(len(digits))
        self.has_codes |= found.is_code
        self.has_leading_zeros |= found.is_code and digits[0] == "0"

    def _add_marks(self, found: Numeral, count: int) -> None:
        mark, digits = next(iter(found.digits.items()))
        if found.is_ambiguous:
            self.ambiguous[found.marks] += count
        elif found.marks:
            self.decimals[mark] += count
            self.thousands_marks.update(found.marks.replace(mark, ""))
        self.has_fractions |= not found.is_ambiguous and "." in digits

    def _remember(self, cells: Iterable[str | float], longest: int = 0) -> None:
        if self.distinct_cells is not None:
            self.distinct_cells.update(cells)
            if len(self.distinct_cells) > _MOST_DISTINCT or longest > 200:
                self.distinct_cells = None
