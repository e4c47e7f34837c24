"""Numbers and dates as people type them."""

import math
import re
import unicodedata
from datetime import date, datetime, timedelta
from typing import Literal

from dateutil import parser

from yaop.errors import InputError

DateOrder = Literal["dmy", "mdy"]

_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_SPREADSHEET_EPOCH = date(1899, 12, 30)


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
    """What a whole date means if days come before months, and if after. An order that cannot be is left out."""
    plain = unicodedata.normalize("NFKC", text).strip()
    if re.fullmatch(r"\d{5}(\.\d+)?", plain):
        return dict.fromkeys(("dmy", "mdy"), _SPREADSHEET_EPOCH + timedelta(int(float(plain))))
    plain = re.sub(r"\s*[年月]\s*", "-", re.sub(r"\s*[日号]", " ", plain)).strip()
    short = re.match(r"(\d{1,2})[./\- ]+(\d{1,2})[./\- ]+(\d{4}|\d{2})\b", plain)
    if short is None:
        try:
            # A part that the text leaves out comes from the default, so two defaults reveal it.
            days = {
                parser.parse(plain, default=datetime(year, n, n), ignoretz=True).date() for year, n in ((4, 1), (8, 3))
            }
        except (ValueError, OverflowError):
            return {}
        return dict.fromkeys(("dmy", "mdy"), days.pop()) if len(days) == 1 and not re.fullmatch(r"\d{6}", plain) else {}
    first, second, year = (int(part) for part in short.groups())
    orders: dict[DateOrder, tuple[int, int]] = {"dmy": (second, first), "mdy": (first, second)}
    readings = {}
    for order, (month, day) in orders.items():
        try:
            readings[order] = date(year + 2000 * (year < 100), month, day)
        except ValueError:
            continue
    return readings
