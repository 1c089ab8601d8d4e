"""The one reader of tables, as people and spreadsheets save them."""

import csv
import io
import itertools
import math
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer

from agefaces.errors import InputError

MAX_BYTES = 500_000_000
SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
SEPARATORS = ",;\t|"
HEADER_WITHIN_ROWS = 50
BLANKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-"})
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
BAD_QUOTE = "\0"  # stands for a line that cannot be parsed, which is no fault above the header
FORMULA_SIGNS = tuple("=+-@")

Lines = Iterator[tuple[int, list[str]]]
Aliases = Mapping[str, Sequence[str]]  # a column's name -> other names for it


class NoHeaderError(InputError):
    """The file may be fine, but it is not the table that was looked for."""


@dataclass(frozen=True, slots=True)
class Row:
    table: Path
    line: int
    cells: dict[str, str]  # by column name in lower case, with _ between its words
    titles: Mapping[str, str]  # those names as the header spells them

    def text(self, column: str) -> str:
        """A cell, or the empty string where it is absent or spelled as missing."""
        cell = self.cells.get(column, "")
        if "\n" in cell or "\r" in cell:
            raise self.error(f"{column} runs over several lines")
        return "" if cell.lower() in BLANKS else cell

    def number(self, column: str) -> float:
        """A cell with a decimal point or comma; NaN where it is blank."""
        cell = self.text(column).replace("\N{MINUS SIGN}", "-")
        if cell and not NUMBER.fullmatch(cell):
            raise self.error(f"{self.titles.get(column, column)} is {cell!r}, which is not a number")
        return float(cell.replace(",", ".")) if cell else math.nan

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.table}, line {self.line}: {problem}.")


def read_table(path: Path, required: Sequence[str], aliases: Aliases | None = None) -> Iterator[Row]:
    """The rows below the line that names the required columns, and the most of those in `aliases`."""
    aliases, best = aliases or {}, None
    for lines in _sheets(path) if zipfile.is_zipfile(path) else _separations(path):
        top = list(itertools.islice(lines, HEADER_WITHIN_ROWS))
        for place, (_, cells) in enumerate(top):
            names = set(map(column_name, cells))
            known = {name for name in (*required, *aliases) if names & {name, *aliases.get(name, ())}}
            if known >= set(required) and (best is None or len(known) > best[0]):
                best = len(known), cells, itertools.chain(top[place + 1 :], lines)
    if best is None:
        raise NoHeaderError(f"{path} is not a table with the column(s) {' and '.join(required)}.")
    yield from _rows(path, best[1], aliases, best[2])


def read_text(path: Path) -> str:
    _check_size(path, path.stat().st_size)
    return str(charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"]).best() or "")


def format_table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """CSV in which None and NaN are blank, and no text can become a spreadsheet's formula."""

    def cell(value: object) -> object:
        if isinstance(value, float):
            return "" if math.isnan(value) else f"{value:.6g}"
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(FORMULA_SIGNS) else value

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(cell, row) for row in itertools.chain([header], rows))
    return text.getvalue()


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} is larger than a table may be ({MAX_BYTES // 10**6} MB).")


def _separations(path: Path) -> list[Lines]:
    text = read_text(path)

    def lines(separator: str) -> Lines:
        closing = re.compile(rf'" +(?=[{separator}\r\n]|$)')  # spaces after a quote are no fault
        pieces = (closing.sub('"', line[0]) for line in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))
        reader = csv.reader(pieces, delimiter=separator, skipinitialspace=True, strict=True)
        while True:
            line = reader.line_num + 1
            try:
                cells = [cell.strip() for cell in next(reader)]
            except StopIteration:
                return
            except csv.Error:
                cells = [BAD_QUOTE]
            if any(cells):
                yield line, cells

    return [lines(separator) for separator in SEPARATORS]


def _sheets(path: Path) -> list[Lines]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        sheets = []
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs write a wrong size
            rows = (["" if cell is None else str(cell).strip() for cell in row] for row in sheet.values)
            sheets.append(iter([(line, cells) for line, cells in enumerate(rows, 1) if any(cells)]))
    except KeyError, ValueError, OSError, SyntaxError, zipfile.BadZipFile:
        raise NoHeaderError(f"{path} is an archive, or a damaged xlsx file. Unpack it, or save it again.") from None
    return list(sheets)


def column_name(cell: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", cell.lower()))


def _header(path: Path, cells: list[str], aliases: Aliases) -> list[str]:
    header = list(map(column_name, cells))
    for name, others in aliases.items():
        places = [] if name in header else [place for place, found in enumerate(header) if found in others]
        if len(places) > 1:
            rivals = " and ".join(repr(cells[place]) for place in places)
            raise InputError(f"{path} has the columns {rivals}. Name the right one {name!r}.")
        for place in places:
            header[place] = name
    for name in filter(None, header):
        if header.count(name) > 1:
            raise InputError(f"{path} has more than one column named {name!r}.")
    return header


def _rows(path: Path, titles: list[str], aliases: Aliases, lines: Lines) -> Iterator[Row]:
    header = _header(path, titles, aliases)
    spelled = dict(zip(header, titles, strict=True))
    for line, cells in lines:
        row = Row(path, line, dict(itertools.zip_longest(header, cells[: len(header)], fillvalue="")), spelled)
        if cells == [BAD_QUOTE]:
            raise row.error("a quote is never closed, or text follows it")
        if any(cells[len(header) :]):
            raise row.error("it has more cells than the header; put quotes around a cell with a separator")
        if [cell.lstrip("\ufeff") for cell in cells] != titles:  # joined files repeat their header
            yield row
