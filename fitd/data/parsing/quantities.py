"""The grammar of durations (`01:23:45`, `2h 50m`), which become seconds, and of magnitudes (`8.73M`)."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from fitd.data.parsing.numbers import CURRENCY, Numeral, finite, numeral, read_number
from fitd.data.parsing.words import Unreadable
from fitd.specs.dataset import Reading

# Arrow runs this pattern too. Python and pandas write the days before the clock.
CLOCK = (
    r"(?:(?P<days>-?[0-9]{1,9}) days?,? \+?)?(?P<minus>-?)(?P<first>[0-9]{1,9}):(?P<second>[0-5][0-9])"
    r"(?::(?P<third>[0-5][0-9]))?(?:[.,](?P<fraction>[0-9]{1,9}))?(?: ?(?P<half>[AaPp])\.?[Mm]\.?)?"
)
_CLOCK = re.compile(CLOCK)
_SECONDS = {
    name: seconds
    for seconds, names in {
        604_800: "w wk wks week weeks",
        86_400: "d day days",
        3_600: "h hr hrs hour hours std",
        60: "m min mins minute minutes",
        1: "s sec secs second seconds sek",
        0.001: "ms",
    }.items()
    for name in names.split()
}
_PART = r"([0-9]{1,12}(?:[.,][0-9]{1,9})?) ?([A-Za-z]{1,7})\.?"
_PARTS = re.compile(rf"-?(?:{_PART},? ?){{1,6}}")
_ISO_PERIOD = re.compile(r"-?P((?:[0-9]+[WD]){0,2})(?:T((?:[0-9.]+[HMS]){1,3}))?")
POWERS = {
    name: power
    for power, names in {
        3: "k thousand tsd",
        5: "lakh lakhs lac lacs",
        6: "m mn mln mio million millions",
        7: "cr crore crores",
        9: "b bn bln mrd billion billions",
        12: "t tn trillion trillions",
    }.items()
    for name in names.split()
}
_MULTIPLIER = re.compile(rf"(.{{0,40}}[0-9])\s?([A-Za-z]{{1,9}})\.?((?:\s*(?:{CURRENCY}))?\)?)")


def is_clock(text: str) -> bool:
    return bool(_CLOCK.fullmatch(text))


def duration_parts(text: str) -> list[tuple[float, str]]:
    """`2h 50m` and `PT2H50M` as amounts and their units, from the largest down. Empty for any other tidy cell."""
    if period := _ISO_PERIOD.fullmatch(text):
        text = "".join(period.groups("")).lower()
    if not _PARTS.fullmatch(text):
        return []
    found = re.findall(_PART, text)
    # A lone capital makes a code, as in 3D, and the mark in 1,500 h could separate thousands.
    units = [unit if len(found) == len(unit) == 1 else unit.lower() for _, unit in found]
    sizes = [_SECONDS.get(unit, 0) for unit in units]
    if 0 in sizes or sizes != sorted(set(sizes), reverse=True) or re.search(r"[1-9],[0-9]{3}\b", text):
        return []
    return [(float(amount.replace(",", ".")), unit) for (amount, _), unit in zip(found, units, strict=True)]


def read_duration(text: str, reading: Reading) -> float:
    """In seconds, which is also what a bare number is."""
    if clock := _CLOCK.fullmatch(text):
        return _clock_seconds(clock.groupdict(""), reading)
    if parts := duration_parts(text):
        return sum(amount * _SECONDS[unit] for amount, unit in parts) * (-1 if text[0] == "-" else 1)
    if (found := numeral(text)) and not found.unit:
        return read_number(text, reading)
    raise Unreadable("is not a duration, such as 1:30:00, 1h 30m or a number of seconds")


def _clock_seconds(clock: Mapping[str, str], reading: Reading) -> float:
    first, second = int(clock["first"]), int(clock["second"])
    if clock["half"]:
        if first > 12:
            raise Unreadable("is not a time of day")
        first = first % 12 + 12 * (clock["half"] in "Pp")
    has_hours = clock["third"] or clock["half"] or clock["days"]
    if has_hours or (reading.short_clock == "h:mm" and not clock["fraction"]):
        seconds = (first * 60 + second) * 60 + int(clock["third"] or 0)
    elif reading.short_clock or clock["fraction"]:
        seconds = first * 60 + second
    else:
        raise Unreadable("could be hours and minutes, or minutes and seconds; write it as 1:30:00")
    exact = seconds + float("0." + clock["fraction"])
    return int(clock["days"] or 0) * 86_400 + (-exact if clock["minus"] else exact)


class Magnitude(NamedTuple):
    number: Numeral
    multiplier: str  # as it was written


def magnitude(text: str) -> Magnitude | None:
    """Splits a tidy cell such as `$1.2M`. The only unit beside a multiplier is a currency."""
    parts = _MULTIPLIER.fullmatch(text)
    if not parts or parts[2].lower() not in POWERS:
        return None
    number = numeral(parts[1] + parts[3])
    if number is None or number.is_code or "e" in next(iter(number.digits.values())).lower():
        return None
    return Magnitude(number, parts[2])


def read_magnitude(text: str, reading: Reading) -> float:
    if (found := magnitude(text)) is None:
        return read_number(text, reading)
    value = finite(f"{found.number.unsigned(reading)}e{POWERS[found.multiplier.lower()]}")
    return -value if found.number.negative else value


READERS = {None: read_number, "duration": read_duration, "magnitude": read_magnitude}  # by `Reading.notation`
