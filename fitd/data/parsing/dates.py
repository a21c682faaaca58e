"""The grammar of dates and times. A timestamp is seconds since 1970 by the clock in the cell, whatever its zone."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

from fitd.data.parsing.words import Unreadable
from fitd.specs.dataset import DateOrder, Reading

Readings = Mapping[DateOrder | None, float]
ORDER_NAMES: dict[DateOrder, str] = {"dmy": "day-first", "mdy": "month-first", "ymd": "year-first"}
MIN_TIMESTAMP, MAX_TIMESTAMP = -62_135_596_800, 253_402_300_799  # the years 1 to 9999
_EPOCH = datetime(1970, 1, 1)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.000)?)?Z?)?", re.ASCII)  # has a fast path
DATE_DIGITS = (8, 12, 14)  # 20240131, and with minutes or seconds
_COMPACT = re.compile(r"((?:1[89]|2[01]|99)\d\d)(\d\d)(\d\d)(?:T?(\d\d)(\d\d)(\d\d)?Z?)?(?:\.0)?", re.ASCII)
_SERIAL = re.compile(r"\d{5}(?:[.,]\d+)?", re.ASCII)  # a spreadsheet's count of days, from 1927 to 2173
_SERIAL_EPOCH = 25_569  # 1970 as spreadsheets count days
_MONTH_NAMES = (
    "january february march april may june july august september october november december",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    "januari februari maart april mei juni juli augustus september oktober november december",
)
_MONTHS = {"mrz": 3, "mrt": 3} | {
    name[:end]: month
    for names in _MONTH_NAMES
    for month, name in enumerate(names.split(), 1)
    for end in (3, 4, None)
    if name[:end] != "jui"  # juin or juillet
}
_MONTH = r"(?P<m>[a-zäçéû]{3,9})"

_OFFSET = r"(?P<zone_sign>[+-])(?P<zone_hours>\d\d?):?(?P<zone_minutes>\d\d)?"
_FINAL_OFFSET = re.compile(_OFFSET + "$", re.ASCII)
_TIME = (
    r"(?:(?:T|:|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d{1,9})?))?"
    r" ?(?:(?P<am_pm>[ap])\.?m\.?)?"
    rf" ?(?:Z|UTC|GMT)?(?:{_OFFSET})?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_UNAMBIGUOUS = [
    re.compile(pattern, re.IGNORECASE | re.ASCII)
    for pattern in (
        r"(?P<y>\d{4})(?P<sep>[-/.])(?P<m>\d\d?)(?P=sep)(?P<d>\d\d?)" + _TIME,
        r"(?P<y>\d{4})年(?P<m>\d\d?)月(?P<d>\d\d?)日" + _TIME,
        rf"{_WEEKDAY}(?P<d>\d\d?)(?:st|nd|rd|th|\.| de)?[-/ ]?{_MONTH}\.?(?:,| de)?[-/ ]?(?P<y>\d\d(?:\d\d)?){_TIME}",
        _WEEKDAY + r"(?P<m>[a-z]{3,9})\.?[-/ ](?P<d>\d\d?)(?:st|nd|rd|th)?(?:, ?|[-/ ])(?P<y>\d{4})" + _TIME,
        r"(?P<y>(?:19|20)\d\d)-(?P<m>\d\d)",
        _MONTH + r"[- ](?P<y>\d{4})",
    )
]
_ANY_ORDER = re.compile(
    r"(?P<a>\d\d?)(?P<sep>[-/.])(?P<b>\d\d?)(?P=sep)(?P<c>\d{4}|\d\d)" + _TIME, re.IGNORECASE | re.ASCII
)


def timestamps(text: str, date_format: str | None = None, *, in_utc: bool = False) -> Readings:
    """A tidy cell's timestamp under each date order that fits, keyed by None if it needs no order. Empty if no date."""
    return (_cached_timestamps if len(text) < 20 else _timestamps)(text, date_format, in_utc)


def _timestamps(text: str, date_format: str | None, in_utc: bool) -> Readings:
    if date_format:
        with suppress(ValueError, OverflowError, re.error):
            parsed = datetime.strptime(text, date_format)
            if not text.isdigit() or len(text) == len(parsed.strftime(date_format)):  # 202411 is no %Y%m%d
                return {None: (parsed if parsed.tzinfo and in_utc else parsed.replace(tzinfo=UTC)).timestamp()}
    if text[8:9] == "T" and (compact := compact_timestamp(text)) is not None:
        return {None: compact}
    candidates: dict[DateOrder | None, tuple[str, str, str]] = {}
    if found := _ANY_ORDER.fullmatch(text):
        a, separator, b, c = found.group("a", "sep", "b", "c")
        if separator != "/" and len(c) == 2 and len(a + b) < 4:  # a version or a score, such as 1.2.10
            return {}
        candidates = {"dmy": (c, b, a), "mdy": (c, a, b)}
        if separator == "-" and len(c) == 2:
            candidates["ymd"] = (a, b, c)
    else:
        for pattern in _UNAMBIGUOUS:
            if found := pattern.fullmatch(text):
                candidates = {None: (found["y"], found["m"], found["d"] if "d" in pattern.groupindex else "1")}
                break
    readings = {}
    for order, (year, month, day) in candidates.items():
        with suppress(ValueError):
            assert found
            timestamp = _midnight(year, month, day) + _time_of_day(found, in_utc)
            if MIN_TIMESTAMP <= timestamp <= MAX_TIMESTAMP:
                readings[order] = timestamp
    return readings


_cached_timestamps = lru_cache(1 << 14)(_timestamps)  # A day is read for its type and its value, and in each batch.


def _midnight(year: str, month: str, day: str) -> float:
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900  # as in POSIX
    days = date(century + int(year), _MONTHS.get(month.lower()) or int(month), int(day)).toordinal()
    return (days - _EPOCH.toordinal()) * 86400.0


def _time_of_day(found: re.Match[str], in_utc: bool) -> float:
    if "hour" not in found.re.groupindex or found["hour"] is None:
        return 0.0
    hour, minute, second = int(found["hour"]), int(found["minute"]), float((found["second"] or "0").replace(",", "."))
    if hour > (12 if found["am_pm"] else 24) or minute > 59 or second >= 61:
        raise ValueError
    if found["am_pm"]:
        hour = hour % 12 + 12 * (found["am_pm"].lower() == "p")
    return (hour * 60 + minute) * 60 - (_offset(found) if in_utc else 0) + second


def _offset(found: re.Match[str]) -> int:
    minutes = int(found["zone_hours"] or 0) * 60 + int(found["zone_minutes"] or 0)
    return minutes * (-60 if found["zone_sign"] == "-" else 60)


def zone_offset(time: str) -> int:
    """By how many seconds the zone at the end of this time of day is ahead of UTC."""
    found = _FINAL_OFFSET.search(time)
    return _offset(found) if found else 0


def read_date(text: str, reading: Reading) -> float:
    if not reading.date_format and _ISO.fullmatch(text):
        with suppress(ValueError):
            return (datetime.fromisoformat(text.removesuffix("Z")) - _EPOCH).total_seconds()
    readings = timestamps(text, reading.date_format, in_utc=not reading.local_time)
    if not readings and reading.serial_dates and _SERIAL.fullmatch(text):
        return round((float(text.replace(",", ".")) - _SERIAL_EPOCH) * 86400, 3)
    if not readings and (compact := compact_timestamp(text)) is not None:
        return compact
    if not readings:
        raise Unreadable("is not a date, such as 2024-01-31")
    if reading.date_order and None not in readings:
        if reading.date_order not in readings:
            raise Unreadable(
                f"is not {ORDER_NAMES[reading.date_order]} like the column's dates; write it as 2024-01-31"
            )
        return readings[reading.date_order]
    if len(set(readings.values())) > 1:
        raise Unreadable("could be day-first or month-first; write it as 2024-01-31")
    return next(iter(readings.values()))


def compact_timestamp(text: str) -> float | None:
    """Of `20240131` or `202401311230`. Such a cell is a number too, so only its column tells that it is a date."""
    with suppress(ValueError):
        if found := _COMPACT.fullmatch(text):
            year, month, day, hour, minute, second = map(int, found.groups("0"))
            return (datetime(year, month, day, hour, minute, second) - _EPOCH).total_seconds()
    return None


def as_digits(timestamp: float, digits: int) -> str:
    return f"{_EPOCH + timedelta(seconds=timestamp):%Y%m%d%H%M%S}"[:digits]


def order_of(date_format: str) -> DateOrder | None:
    letters = "".join(re.findall("%-?([dmyY])", date_format)).lower()
    return next((order for order in ORDER_NAMES if order == letters), None)


def iso(timestamp: float) -> str:
    timestamp = min(max(timestamp, MIN_TIMESTAMP), MAX_TIMESTAMP)
    return (_EPOCH + timedelta(seconds=timestamp)).isoformat().removesuffix("T00:00:00")
