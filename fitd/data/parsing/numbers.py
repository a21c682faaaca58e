"""The grammar of numbers as people write them."""

import math
import re
from typing import NamedTuple

from fitd.data.parsing.words import Unreadable
from fitd.errors import quoted
from fitd.specs.dataset import DecimalMark, Reading

EXACT_INTEGERS = 2**53  # float64 holds every whole number below this
EXACT_DIGITS = 15

_ASCII = str.maketrans("０１２３４５６７８９．，－＋％−–—’", "0123456789.,-+%---'")
CURRENCY = (
    r"(?:US|AU|CA|NZ|HK|[ACRS])?\$|[€£¥₹₽₩₺₴₪₫฿₦₱￥円元원]|Rs\.?|Rp|zł|Kč|kr\.?|руб\.?"
    r"|USD|EUR|GBP|CHF|JPY|CNY|INR|RUB|BRL|CAD|AUD|SEK|NOK|DKK|PLN"
)
# Letters that touch a number mostly make a code (`3A`), so only well-known units may do so.
_UNIT = (
    rf"\s*(?:{CURRENCY})| ?(?:[%‰]|°[CF]?|[kmc]m[²³]?|km/h|[km]g|ml|ms|lbs?|kWh?|[kMG]Hz|[KMGT]B)"
    r"| [^\W\d_](?:[^\W\d_]|[/²³.]|(?<=m)[23]){0,11}"
)
_NUMBER = re.compile(
    rf"(?P<open>\()?(?P<sign>[+-]\s*)?(?:(?P<before>{CURRENCY}|%)\s*)?(?P<inner>[+-]|\()?"
    r"(?P<figure>[0-9][0-9.,' ]{0,400}(?<! )|[.,][0-9]+)(?P<exponent>[eE][+-]?[0-9]+)?"
    # A dash in the place of the cents, as in 12,- and Rs. 500/-, is no minus.
    rf"(?:(?<=[.,])--?|/-|(?P<minus>-))?(?P<after>{_UNIT})?(?P<close>\))?"
)
_PLAIN = re.compile(r"-?[0-9]{1,20}(?:\.[0-9]{1,20})?")
_ACCOUNTING_ZERO = re.compile(rf"({CURRENCY})\s*-|-\s*({CURRENCY})")
_DEBITS = {"Dr": "Cr", "DR": "CR", "Dr.": "Cr."}  # On a statement, a debit is a negative credit.
is_currency = re.compile(CURRENCY).fullmatch


def _figure_regex(decimal: str, group: str) -> re.Pattern[str]:
    """Matches digits with this decimal mark, grouped in thousands or, as in India, in lakhs: 12,34,567."""
    thousands = rf"[1-9][0-9]{{0,2}}(?P<group>[{group}' ])[0-9]{{3}}(?:(?P=group)[0-9]{{3}})*"
    lakhs = r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if group == "," else ""
    return re.compile(rf"(?P<whole>[0-9]*|{thousands}{lakhs})(?:[{decimal}](?P<fraction>[0-9]*))?")


_FIGURES: dict[DecimalMark, re.Pattern[str]] = {".": _figure_regex(".", ","), ",": _figure_regex(",", ".")}
_UNGROUPED = str.maketrans("", "", ".,' ")


class Numeral(NamedTuple):
    """A cell that is written like a number."""

    digits: dict[DecimalMark, str]  # unsigned and as `float` takes it, under each decimal mark that fits the cell
    negative: bool
    unit: str | None
    marks: str  # those of "." and "," that it holds
    is_code: bool  # an id such as 007, which a float would change: it has a leading zero or too many digits

    @property
    def is_ambiguous(self) -> bool:
        return len(self.digits) == 2 and bool(self.marks)

    def unsigned(self, reading: Reading) -> str:
        """The digits, as `float` takes them. `reading` gives the decimal mark only where the cell fits both."""
        if self.unit not in (None, reading.unit) and (reading.unit or not is_currency(self.unit)):
            known = f"are in {quoted(reading.unit)}" if reading.unit else "have no unit"
            raise Unreadable(f"is in {quoted(self.unit)}, but the column's numbers {known}")
        if not self.is_ambiguous:
            return next(iter(self.digits.values()))
        if self.marks != reading.decimal and not reading.thousands:
            raise Unreadable(f"could be {self.digits['.']} or {self.digits[',']}; send it as a JSON number")
        return self.digits[reading.decimal]


def numeral(text: str) -> Numeral | None:
    """Splits a tidy cell into digits, sign and unit. It must treat the cells of one `NumberFormats` format alike."""
    text = text if text.isascii() else text.translate(_ASCII)
    found = _NUMBER.fullmatch(text)
    if found is None:
        zero = _ACCOUNTING_ZERO.fullmatch(text)
        return zero and Numeral({".": "0", ",": "0"}, False, zero[1] or zero[2], "", False)
    opened, sign, before, inner, figure, exponent, minus, after, closed = found.groups("")
    if after.strip() in _DEBITS:
        minus, after = minus + "-", _DEBITS[after.strip()]
    signs = opened + sign.strip() + inner + minus
    if len(signs) > 1 or (signs == "(") != bool(closed) or (before and after):
        return None
    digits: dict[DecimalMark, str] = {}
    for mark, pattern in _FIGURES.items():
        parts = pattern.fullmatch(figure)
        if parts and not (exponent and parts["group"]):
            fraction = "" if parts["fraction"] is None else "." + parts["fraction"]
            digits[mark] = parts["whole"].translate(_UNGROUPED) + fraction + exponent
    if not digits:
        return None
    bare = text.lstrip("+-").isdigit()
    is_code = bare and (len(figure) > EXACT_DIGITS or (len(figure) > 1 and figure[0] == "0" and not signs))
    marks = "." * ("." in figure) + "," * ("," in figure)
    return Numeral(digits, signs not in ("", "+"), before or after.strip() or None, marks, is_code)


def read_number(text: str, reading: Reading) -> float:
    if reading.decimal == "." and _PLAIN.fullmatch(text):
        return float(text)
    found = numeral(text)
    if found is None:
        raise Unreadable("is not a number")
    value = finite(found.unsigned(reading))
    return -value if found.negative else value


def finite(number: float | str) -> float:
    """NaN passes, as a missing value."""
    try:
        value = float(number)
    except OverflowError:
        value = math.inf
    if math.isinf(value):
        raise Unreadable("is not a finite number")
    return value


def plain(value: float) -> int | float:
    """A whole number without its `.0`."""
    return int(value) if value.is_integer() and abs(value) < EXACT_INTEGERS else value
