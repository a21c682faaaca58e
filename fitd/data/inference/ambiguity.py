"""Settling what `1,234` and `01/02/2024` mean in a column. What two readings would fit is refused, not guessed."""

from collections.abc import Mapping
from dataclasses import dataclass

from fitd.data.inference.evidence import Evidence
from fitd.data.parsing.dates import ORDER_NAMES, order_of
from fitd.errors import InvalidInput, quoted
from fitd.specs.dataset import ColumnType, DateOrder, DecimalMark, Reading

_OTHER_MARK: dict[str, DecimalMark] = {".": ",", ",": "."}


@dataclass(frozen=True)
class Habits:
    """How the file as a whole is spelled, where its columns agree."""

    delimiter: str | None
    decimal: DecimalMark | None
    date_order: DateOrder | None

    @classmethod
    def of(cls, evidence: Mapping[str, Evidence], types: Mapping[str, ColumnType], delimiter: str | None) -> "Habits":
        marks = {_own_decimal(evidence[name]) for name, kind in types.items() if kind == "number"} - {None}
        orders = {_own_order(evidence[name]) for name, kind in types.items() if kind == "datetime"} - {None}
        return cls(delimiter, marks.pop() if len(marks) == 1 else None, orders.pop() if len(orders) == 1 else None)


def _own_decimal(seen: Evidence) -> DecimalMark | None:
    return max(seen.decimals, key=lambda mark: (seen.decimals[mark], mark), default=None)


def settle_decimal(
    name: str, seen: Evidence, habits: Habits, given: DecimalMark | None, earlier: Reading | None
) -> tuple[DecimalMark, bool]:
    """The decimal mark, and whether the other one separates thousands."""
    mark = given or _own_decimal(seen) or habits.decimal
    if mark is None and len(seen.ambiguous) == 1:
        mark = _guess_decimal(next(iter(seen.ambiguous)), habits.delimiter, earlier)
    if mark is None and seen.ambiguous:
        raise _ambiguous_number(name, next(iter(seen.ambiguous_numbers.values())))
    mark = mark or (earlier.decimal if earlier else ".")
    other = _OTHER_MARK[mark]
    if not given and 0 < seen.ambiguous[other] < 20 * seen.decimals[other] and other not in seen.grouped:
        raise _ambiguous_number(name, seen.ambiguous_numbers[other])  # The column has decimals of both kinds.
    was_grouped = earlier is not None and earlier.thousands and earlier.decimal == mark
    return mark, bool(seen.ambiguous[other]) or other in seen.grouped or was_grouped


def _guess_decimal(held: str, delimiter: str | None, earlier: Reading | None) -> DecimalMark | None:
    """For a column whose every mark, `held`, has three digits behind it, in a file that shows no other."""
    if earlier and earlier.decimal == held and (held == "," or delimiter != ";"):
        return earlier.decimal
    if earlier and earlier.decimal == "," and not earlier.thousands and delimiter != ",":
        return None
    # Files are separated by semicolons where the comma is the decimal mark, and programs write points.
    usual: DecimalMark | None = "." if delimiter == "," or (held == "." and delimiter != ";") else None
    if delimiter == ";" and held == ",":
        usual = ","
    if earlier and earlier.thousands:
        return earlier.decimal if usual in (None, earlier.decimal) else None
    return usual


def _ambiguous_number(name: str, example: str) -> InvalidInput:
    return InvalidInput(
        f"In column {quoted(name)}, the mark in {quoted(example)} could be a decimal mark or separate thousands; "
        'set the option `decimal` to "." or ",".',
        code="ambiguous_number",
        loc=("options", "decimal"),
    )


def _fitting_orders(seen: Evidence) -> list[DateOrder]:
    """Those that fit most of the dates."""
    fits = {order: sum(count for orders, count in seen.orders.items() if order in orders) for order in ORDER_NAMES}
    return [order for order, count in fits.items() if count and count == max(fits.values())]


def _own_order(seen: Evidence) -> DateOrder | None:
    best = _fitting_orders(seen)
    return best[0] if len(best) == 1 else None


def settle_date_order(
    name: str, seen: Evidence, habits: Habits, date_format: str | None, earlier: Reading | None
) -> DateOrder | None:
    if date_format and (given := order_of(date_format)):
        return given
    best = _fitting_orders(seen)
    hints = [habits.date_order, earlier.date_order if earlier else None]
    if not best:
        return hints[1]
    order = best[0] if len(best) == 1 else next((hint for hint in hints if hint in best), None)
    against = sum(count for orders, count in seen.orders.items() if order not in orders)
    only = seen.orders[frozenset({order})] if order else 0
    if (order is None and (seen.ambiguous_date or len(seen.orders) > 1)) or (order and against > only / 20):
        example = f", such as {quoted(seen.ambiguous_date)}," if seen.ambiguous_date else ""
        raise InvalidInput(
            f"The dates in column {quoted(name)}{example} could be day-first or month-first; set the option "
            '`date_format`, such as "%d/%m/%Y" or "%m/%d/%Y".',
            code="ambiguous_date",
            loc=("options", "date_format"),
        )
    return order
