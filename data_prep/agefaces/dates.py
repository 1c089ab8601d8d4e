"""Ages from a table's dates of birth and of the photo."""

import datetime
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from dateutil import parser

from agefaces.tables import Row

NUMERIC = re.compile(r"(\d{1,2})[-./ ]+(\d{1,2})[-./ ]+\d{4}(?!\d)")
YEAR = re.compile(r"(?<![\d+:])\d{4}(?:\d{4})?(?!\d)")
ORDERS = (True, False)  # whether the day comes first


class Calendar:
    """A table writes all its dates in one order, so a single 25/12/1990 settles it for the rest."""

    def __init__(self, rows: Iterable[Row], birth: str, photo: str) -> None:
        self._columns, self._orders = (birth, photo), set(ORDERS)
        for row in rows:
            for column in self._columns:
                if match := NUMERIC.match(row.text(column)):
                    possible = {day_first for day_first in ORDERS if int(match[1 + day_first]) <= 12}
                    if possible and not possible & self._orders:
                        raise row.error(f"{row.text(column)!r} has day and month in another order than the dates above")
                    self._orders &= possible or self._orders

    def age(self, row: Row) -> float:
        """Completed years, or NaN where a date is blank."""
        if not all(map(row.text, self._columns)):
            return float("nan")
        ages = {years_between(*(_date(row, column, order) for column in self._columns)) for order in self._orders}
        if len(ages) > 1:
            dates = " and ".join(map(row.text, self._columns))
            raise row.error(f"the age from {dates} depends on whether day or month is first. Write YYYY-MM-DD")
        return ages.pop()


def years_between(birth: datetime.date, day: datetime.date) -> int:
    return day.year - birth.year - ((day.month, day.day) < (birth.month, birth.day))


def _date(row: Row, column: str, day_first: bool) -> datetime.date:
    if date := _parse(row.text(column), day_first):
        return date
    raise row.error(f"{column} is {row.text(column)!r}, which is not a whole date with a four-digit year")


@lru_cache(maxsize=100_000)
def _parse(text: str, day_first: bool) -> datetime.date | None:
    text = re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", text)  # as EXIF writes it
    with suppress(ValueError, OverflowError):
        # The parser fills what is missing from a default, so only a whole date is the same under two.
        one, other = (
            parser.parse(text, default=default, dayfirst=day_first and bool(NUMERIC.match(text)), ignoretz=True)
            for default in (datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 3))
        )
        if one == other and YEAR.search(text):
            return one.date()
    return None
