"""A table of results, and its spellings as CSV, Markdown, LaTeX and plain text. In each, a cell stays text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from agefaces.tables import format_table

LATEX_WORDS = {
    "\\": "textbackslash",
    "^": "textasciicircum",
    "~": "textasciitilde",
    "<": "textless",
    ">": "textgreater",
}
NUMBER = re.compile(r"-?\d+(\.\d+)?")


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    text_columns: int = 1  # the others hold numbers, and are set to the right

    def csv(self) -> str:
        rows = ([Decimal(cell) if NUMBER.fullmatch(cell) else cell for cell in row] for row in self.rows)
        return format_table(self.header, rows)

    def markdown(self) -> str:
        header, *rows = ([markdown_text(cell) for cell in row] for row in (self.header, *self.rows))
        lines = [f"| {' | '.join(row)} |" for row in (header, self._sides("---", "--:"), *rows)]
        return "\n".join(lines) + "\n"

    def latex(self) -> str:
        header, *rows = (" & ".join(map(latex_text, row)) + r" \\" for row in (self.header, *self.rows))
        opening = rf"\begin{{tabular}}{{{''.join(self._sides('l', 'r'))}}}"
        return "\n".join([opening, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", ""])

    def plain(self) -> str:
        rows = [[_one_line(cell) for cell in row] for row in (self.header, *self.rows)]
        widths, sides = [max(map(len, column)) for column in zip(*rows, strict=True)], self._sides("<", ">")
        lines = ("  ".join(map("{:{}{}}".format, row, sides, widths, strict=True)).rstrip() for row in rows)
        return "\n".join(filter(None, [self.title, *lines, self.note])) + "\n"

    def _sides(self, left: str, right: str) -> list[str]:
        return [left if place < self.text_columns else right for place in range(len(self.header))]


def markdown_text(text: object) -> str:
    return re.sub(r"[\\`*\[\]<>|&~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(str(text)))


def latex_text(text: str) -> str:
    def escape(match: re.Match[str]) -> str:
        sign = match[0]
        if sign in "[]*":  # after a row's \\ they would be read as its options
            return f"{{{sign}}}"
        return rf"\{LATEX_WORDS[sign]}{{}}" if sign in LATEX_WORDS else r"\textbar{}" if sign == "|" else f"\\{sign}"

    return re.sub(r"[\\^~<>|&%$#_{}\[\]*]", escape, _one_line(text))


def _one_line(text: str) -> str:
    return "".join(sign if sign.isprintable() else " " for sign in text)


def number(value: float | None, form: str = ".2f") -> str:
    return "" if value is None else format(value, form)


def span(ends: Sequence[float] | None, form: str = ".2f") -> str:
    return f"{ends[0]:{form}} to {ends[1]:{form}}" if ends else ""
