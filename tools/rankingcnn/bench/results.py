"""The benchmark's results file, and the table that the docs make of it."""

import itertools

from pydantic import BaseModel

from rankingcnn.bench.timing import Measurement

COLUMNS = ("", "steady state", "our speed-up", "start-up", "one photo", "peak memory")


class Results(BaseModel):
    date: str
    device: str
    cores: int
    bfloat16: bool
    versions: dict[str, str]
    gflops: dict[str, float]  # of a large matrix product, by precision
    forward_gflop: float  # of one image, by direct convolution
    step_gflop: float  # of one training step
    measurements: list[Measurement] = []

    @property
    def machine(self) -> object:
        return self.device, self.cores, self.versions

    def add(self, new: Measurement) -> None:
        """In the place of an earlier one of the same thing."""
        self.measurements = list({(each.case, each.contender): each for each in (*self.measurements, new)}.values())


def to_markdown(results: Results) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    has = "with" if results.bfloat16 else "without"
    lines = [f"{results.device}, {results.cores} cores, {has} bfloat16; {results.date}; {versions}.", ""]
    lines += [_row(*COLUMNS), _row("---", *["--:"] * (len(COLUMNS) - 1))]
    for case, group in itertools.groupby(results.measurements, lambda each: each.case):
        rows = list(group)
        ours = min(row.steady_ms for row in rows if row.contender.partition(",")[0] == "rankingcnn")
        lines.append(_row(f"**{case}**", *[""] * (len(COLUMNS) - 1)))
        for row in rows:
            lines.append(
                _row(
                    row.contender,
                    f"{_rounded(row.steady_ms)} ms/{row.unit}",
                    "" if row.contender.startswith("rankingcnn") else f"{row.steady_ms / ours:.2f}x",
                    f"{row.start_up_s:.1f} s",
                    f"{row.one_photo_s:.1f} s" if row.one_photo_s else "",
                    f"{row.peak_gb:.1f} GB",
                )
            )
    lines.append("")
    for precision, gflops in results.gflops.items():
        step, photo = 1000 * results.step_gflop / gflops, 1000 * 50 * results.forward_gflop / gflops
        lines.append(
            f"- A large matrix product in {precision} runs at {gflops:,.0f} GFLOP/s. At that rate, direct "
            f"convolution needs {_rounded(step)} ms a step, and {_rounded(photo)} ms a photo for 50 rankers."
        )
    return "\n".join(lines) + "\n"


def _rounded(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}"


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"
