"""Whether a column holds durations or magnitudes. One cell cannot tell: `5m` is minutes, millions or metres."""

import re
from collections import Counter
from collections.abc import Mapping

import numpy as np

from fitd.data.parsing.cells import Cells
from fitd.data.parsing.numbers import Numeral, is_currency
from fitd.data.parsing.quantities import POWERS, duration_parts, is_clock, magnitude
from fitd.data.parsing.vectorized import Clocks, bytes_of, level_counts
from fitd.data.parsing.words import tidy
from fitd.specs.dataset import ShortClock

_SHORT_FIGURE = re.compile(r"\D{0,7}\d.{1,50}")


def could_be_quantity(text: str) -> bool:
    return bool(_SHORT_FIGURE.fullmatch(text) and (is_clock(text) or magnitude(text) or duration_parts(text)))


class NotationEvidence:
    """Counts the cells that could be durations or magnitudes. `Evidence` has counted each as a word or a number too."""

    def __init__(self) -> None:
        self.durations = Counter[str]()  # by their units, or ":" for a clock
        self.zeros = 0  # a bare 0, which needs no unit
        self.multipliers = Counter[str]()
        self.multiplied_words = 0  # such as 5K, where `5 K` is a number with a unit
        self.currencies = Counter[str]()  # beside a multiplier
        self._longest = {2: -1.0, 3: -1.0}  # the greatest first figure of the clocks with two and with three

    def add(self, cells: Cells) -> list[tuple[Numeral, int, int]]:
        """Returns the numbers inside multiplied words, each with its count and first row, for their decimal marks."""
        assert cells.text is not None
        has_clocks = (bytes_of(cells.text)[1] == ord(":")).any()
        if has_clocks and self._add_clocks(cells.clocks) == len(cells) - cells.text.null_count:
            return []
        codes, numerals, texts, _ = cells.number_formats
        found = []
        counts = level_counts(codes, len(texts)).tolist()
        for code, (text, whole, count) in enumerate(zip(map(tidy, texts), numerals, counts, strict=True)):
            self.zeros += count * (text == "0")
            if parts := duration_parts(text):
                self.durations[" ".join(unit for _, unit in parts)] += count
            if scaled := magnitude(text):
                self.multipliers[scaled.multiplier] += count
                if not whole:
                    self.multiplied_words += count
                    self.currencies.update({scaled.number.unit: count} if scaled.number.unit else {})
                    found.append((scaled.number, count, int(np.argmax(codes == code))))
        return found

    def _add_clocks(self, clocks: Clocks) -> int:
        if count := int(np.count_nonzero(~np.isnan(clocks.seconds[clocks.codes]))):
            self.durations[":"] += count
        for figures, which in ((2, clocks.is_short), (3, ~clocks.is_short)):
            self._longest[figures] = float(np.fmax.reduce(clocks.first[which], initial=self._longest[figures]))
        return count

    def has_durations(self, units: Mapping[str, int], *, has_fractions: bool) -> bool:
        """`units` are those of the cells that are numbers. With one throughout, as in `90 min`, they stay so."""
        forms = self.durations.keys()
        if len(forms) == 1 and self.durations.total() <= sum(units.values()):
            return False
        # These alone may be metres, months or decades.
        return not (forms <= {"m", "d", "w"} or (forms == {"s"} and not has_fractions))

    def short_clock(self) -> ShortClock | None:
        """What `12:30` is: as in a spreadsheet hours and minutes, unless the column shows otherwise."""
        if self._longest[2] < 0 and self._longest[3] < 10:
            return None
        is_below_hours = 0 <= self._longest[3] < 10 and self._longest[2] < 60  # 59:30 beside 1:02:10
        return "m:ss" if is_below_hours or self._longest[2] > 24 else "h:mm"

    def has_magnitudes(self, units: Mapping[str, int], numbers: int, *, are_measures: bool) -> bool:
        """`numbers` counts the cells that are numbers as they stand. `are_measures`: they are many, or fractions."""
        names = {name.lower() for name in self.multipliers}
        if len({POWERS[name] for name in names}) > 1:
            # 12M and 2T are sizes of clothes, and 400m and 5k are races.
            return are_measures or ("k" in names and ("m" not in self.multipliers or bool(self.currencies)))
        if any(map(is_currency, self.currencies)) or any(len(name) > 2 or name == "bn" for name in names):
            return True
        is_one_unit = not self.multiplied_words and sum(units.values()) == numbers  # 300 K may be kelvin.
        return are_measures and not is_one_unit and bool(self.multipliers.keys() & {"k", "K", "M"})
