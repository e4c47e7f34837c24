"""Numbers and dates as people type them."""

import math
import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Literal

from yaop.errors import InputError

DateOrder = Literal["dmy", "mdy", "ymd"]
DATE_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")

_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_SPREADSHEET_EPOCH = date(1899, 12, 30)
_NOTHING = frozenset({"", "-", "--", "–", "—", "/", "n/a", "na", "none", "null", "无"})


def is_blank(text: str) -> bool:
    """Whether a cell is empty, or holds only a mark that says so."""
    return unicodedata.normalize("NFKC", text).lower() in _NOTHING


def parse_number(text: str, place: object, what: str, *, below_1000: bool = False) -> float:
    """A finite number, with a decimal point or comma. `1,200` is ambiguous unless the value must be below 1,000."""
    plain = unicodedata.normalize("NFKC", text).replace("−", "-").strip()
    plain = re.sub(r"(?<=\d)[ '](?=\d{3}(\D|$))", "", plain)
    if _THOUSANDS.fullmatch(plain) and not below_1000:
        raise InputError(
            f'{place}: {what} "{text}" may mean {plain.replace(",", "")} or {plain.replace(",", ".")}. Write that one.'
        )
    if re.fullmatch(r"[+-]?\d{1,3}(,\d{3})+\.\d*", plain):
        plain = plain.replace(",", "")
    elif re.fullmatch(r"[+-]?\d{1,3}(\.\d{3})+,\d*", plain):
        plain = plain.replace(".", "")
    try:
        number = float(plain.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f'{place}: {what} "{text}" is not a number.' if text else f"{place}: {what} is empty.")
    return number


def date_readings(text: str) -> dict[DateOrder, date]:
    """What a whole date means in each order of day, month and year. An order that cannot be is left out."""
    plain = unicodedata.normalize("NFKC", text).strip()
    if re.fullmatch(r"\d{5}(\.\d+)?", plain):
        return dict.fromkeys(DATE_ORDERS, _SPREADSHEET_EPOCH + timedelta(int(float(plain))))
    plain = re.sub(r"^(?=\d\d\s*年)", "20", plain)
    plain = re.sub(r"\s*[年月]\s*", "-", re.sub(r"\s*[日号]", " ", plain)).strip()
    short = re.match(r"(\d{1,2})[./\- ]+(\d{1,2})[./\- ]+(\d{4}|\d{1,2})\b", plain)
    if short is None:
        from dateutil import parser

        try:
            # A part that the text leaves out comes from the default, so two defaults reveal it.
            days = {
                parser.parse(plain, default=datetime(year, n, n), ignoretz=True).date() for year, n in ((4, 1), (8, 3))
            }
        except (ValueError, OverflowError):
            return {}
        return dict.fromkeys(DATE_ORDERS, days.pop()) if len(days) == 1 and not re.fullmatch(r"\d{6}", plain) else {}
    readings = {}
    for order in DATE_ORDERS:
        year, month, day = (short[order.index(part) + 1] for part in "ymd")
        with suppress(ValueError):
            if len(year) > 1:
                readings[order] = date(int(year) + 2000 * (len(year) == 2), int(month), int(day))
    return readings


def likely_days(readings: dict[DateOrder, date]) -> set[date]:
    """The days that a recent date may mean. Few write the year first in two digits, so that reading must be the latest.

    So 25.03.26 is in 2026, and 26.03.15 may be in 2015 or in 2026.
    """
    usual = {day for order, day in readings.items() if order != "ymd"}
    year_first = readings.get("ymd")
    if year_first is None or (usual and not min(usual) < year_first <= date.today() + timedelta(1)):
        return usual
    return usual | {year_first}
