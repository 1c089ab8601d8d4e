"""The one reader of tables, as people and spreadsheets save them."""

import csv
import io
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer

from agefaces.errors import InputError

MAX_BYTES = 500_000_000
SEPARATORS = ",;\t|"
HEADER_WITHIN_ROWS = 50
BLANKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-"})
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Row:
    table: Path
    line: int
    cells: dict[str, str]  # by lower-case column name

    def text(self, column: str) -> str:
        """A cell, or the empty string where it is absent or spelled as missing."""
        cell = self.cells.get(column, "")
        return "" if cell.lower() in BLANKS else cell

    def number(self, column: str) -> float:
        """A cell with a decimal point or comma; NaN where it is blank."""
        cell = self.text(column).replace("\N{MINUS SIGN}", "-")
        if cell and not NUMBER.fullmatch(cell):
            raise self.error(f"{column} is {cell!r}, which is not a number")
        return float(cell.replace(",", ".")) if cell else math.nan

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.table}, line {self.line}: {problem}.")


def read_table(path: Path, required: Sequence[str]) -> Iterator[Row]:
    """The rows below the first line that names every required column."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than a table may be ({MAX_BYTES // 10**6} MB).")
    text = str(charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"]).best())
    try:
        for separator in SEPARATORS:
            lines = _lines(text, separator)
            for _, cells in itertools.islice(lines, HEADER_WITHIN_ROWS):
                header = [cell.lower() for cell in cells]
                if set(required) <= set(header):
                    yield from _rows(path, header, lines)
                    return
    except csv.Error as error:
        raise InputError(f"{path} is not a well-formed table: {error}.") from None
    raise InputError(f"{path} is not a text table with the columns {' and '.join(required)}.")


def format_table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """CSV in which None and NaN are blank, and no text can become a spreadsheet's formula."""

    def cell(value: object) -> object:
        if isinstance(value, float):
            return "" if math.isnan(value) else f"{value:.6g}"
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(cell, row) for row in itertools.chain([header], rows))
    return text.getvalue()


def _lines(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    for raw in reader:
        cells = [cell.strip() for cell in raw]
        if any(cells):
            yield reader.line_num, cells


def _rows(path: Path, header: list[str], lines: Iterator[tuple[int, list[str]]]) -> Iterator[Row]:
    for name in header:
        if name and header.count(name) > 1:
            raise InputError(f"{path} has more than one column named {name!r}.")
    for line, cells in lines:
        row = Row(path, line, dict(zip(header, cells, strict=False)))
        if any(cells[len(header) :]):
            raise row.error("it has more cells than the header; put quotes around a cell with a separator")
        if any("\n" in row.cells.get(name, "") for name in header[:1]):
            raise row.error("a quote that was opened on this line or above is never closed")
        if [cell.lower() for cell in cells] != header:  # joined files repeat their header
            yield row
