"""How every chart looks, and its spellings as SVG and PDF. Lines differ in style and marker as well as colour."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

# Okabe and Ito's colours, which the colour-blind can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
BLUE, ORANGE, GREY = *COLOURS[:2], "#777777"
MARKERS, DASHES = "os^Dv<>PXph*", ("-", "--", "-.", ":")

Line = tuple[Sequence[float], Sequence[float | None]]


@dataclass(frozen=True)
class Chart:
    name: str  # of its file
    title: str
    figure: Figure
    note: str = ""

    def svg(self) -> Markup:
        return to_svg(self.figure)

    def save_pdf(self, path: Path) -> None:
        with _saving():
            self.figure.savefig(path, metadata={"CreationDate": None, "Title": self.title})


def new_chart(x_label: str, y_label: str, size: tuple[float, float] = (5.2, 3.3)) -> tuple[Figure, Axes]:
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axes.grid(alpha=0.25)
    return figure, axes


def line_chart(x_label: str, y_label: str, lines: Mapping[str, Line], shares: bool = False) -> tuple[Figure, Axes]:
    """A wide chart with a line for each method."""
    figure, axes = new_chart(x_label, y_label, (9, 4))
    drawn = []
    for n, (x, y) in enumerate(lines.values()):
        style = {"color": COLOURS[n % len(COLOURS)], "marker": MARKERS[n % len(MARKERS)], "ls": DASHES[n % len(DASHES)]}
        drawn += axes.plot(x, [float("nan") if v is None else v for v in y], markersize=4, linewidth=1.2, **style)  # type: ignore[arg-type]
    legend = figure.legend(drawn, [""] * len(drawn), frameon=False, loc="outside right upper", handlelength=3)
    for text, name in zip(legend.get_texts(), lines, strict=True):
        text.set(text=name[:40], parse_math=False)  # set here, since a legend leaves out a name that starts with _
    if shares:
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure, axes


def to_svg(figure: Figure) -> Markup:
    text = io.StringIO()
    with _saving():
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])


@contextmanager
def _saving() -> Iterator[None]:
    settings = {"svg.fonttype": "none", "svg.hashsalt": "rankingcnn", "pdf.fonttype": 42}
    with matplotlib.rc_context(settings), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser has fonts of its own
        yield
