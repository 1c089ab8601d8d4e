"""Options that several commands share. A step takes those of every step before it."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

Decorator = Callable[[Any], Any]

MAX_INT32 = 2**31 - 1
FORGET = "default"  # as a value, takes back what the run remembers


class Forgettable(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> object:
        try:
            return None if value == FORGET else self._parse(value)
        except ValueError as error:
            self.fail(f"{value!r} {error}.", param, ctx)


def _ages(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d{1,3})\s*-\s*(\d{1,3})\s*", text)
    if not match or int(match[1]) >= int(match[2]):
        raise ValueError("is not a rising range such as 16-66")
    return int(match[1]), int(match[2])


def parse_count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= MAX_INT32:
        raise ValueError("is not a whole number of 1 or more")
    return int(text)


def _one_of(**choices: object) -> Callable[[str], object]:
    def parse(text: str) -> object:
        if text not in choices:
            raise ValueError(f"is not one of {', '.join(choices)}")
        return choices[text]

    return parse


def _gpu(text: str) -> str:
    if text not in ("auto", "none") and not text.isdecimal():
        raise ValueError(f"{text!r} is not a card's number, none or auto.")
    return text


def _cards(text: str) -> str:
    cards = [_gpu(card.strip()) for card in text.split(",")]
    if len(cards) > 1 and not all(map(str.isdecimal, cards)):
        raise ValueError(f"{text!r} is not a list of cards' numbers.")
    return ",".join(dict.fromkeys(cards))


def _minutes(text: str) -> int:
    """Slurm's forms: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S. It warns a task 90 seconds before the end."""
    if match := re.fullmatch(r"(?:(\d{1,3})-)?(\d{1,6}(?::\d\d?){0,2})", text):
        parts = list(map(int, match[2].split(":")))
        hours, minutes, seconds, *_ = (*[0] * (not match[1] and len(parts) < 3), *parts, 0, 0)
        if (total := 60 * (24 * int(match[1] or 0) + hours) + minutes + (seconds > 0)) >= 5:
            return total
    raise ValueError(f"{text!r} is not a time of 5 minutes or more, such as 90, 12:00:00 or 2-00:00:00.")


PATH = Forgettable("path", lambda text: Path(text).expanduser().resolve())
COUNT = Forgettable("n", parse_count)
AGES = Forgettable("low-high", _ages)

DATA = click.option("--data", type=PATH, help="A data set or table. Without one, faces are drawn.")
ALIGNED = click.option("--aligned/--not-aligned", help="The images are face crops already; look for no face.")
DETECTOR = click.option(
    "--detector", type=click.Choice(["mediapipe", "haar"]), help="Default: the recipe's or model's."
)
SHEET = click.option("--sheet", is_flag=True, help="Write sheet.jpg, a contact sheet of the crops.")
JSON = click.option("--json", "as_json", is_flag=True, help="Write JSON.")
BALANCE_AGES = click.option("--balance-ages", is_flag=True, help="Weight the images so that each age counts alike.")
PHOTOS = click.argument(
    "photos", type=click.Path(path_type=Path, readable=False), nargs=-1, required=True, metavar="PHOTO_OR_DIR..."
)
SEARCH = click.option("--search", is_flag=True, help="Bisect the thresholds: about 6 nets a face, not 50.")
GPU = click.option("--gpu", type=_gpu, default="auto", metavar="N|none|auto", help="A usable GPU is taken by default.")
ENGINE = [
    click.option("--engine", type=click.Choice(["auto", "caffe", "torch"]), default="auto", help="What runs the nets."),
    GPU,
]
SEED = click.option("--seed", type=click.IntRange(0, MAX_INT32), help="For splits, order and training. Default: 0.")
YES = click.option("--yes", "-y", is_flag=True, help="Do not ask before a job of over a day.")
TRAINING_ENGINE = [
    ENGINE[0],
    click.option("--gpu", type=_cards, default="auto", metavar="N,...|none|auto", help="Several share the rankers."),
    click.option("--cluster", type=Forgettable("slurm|none", _one_of(slurm="slurm", none=None)), help="Train there."),
    click.option("--partition", type=Forgettable("name", str), help="Slurm's partition."),
    click.option("--time", "minutes", type=_minutes, metavar="[D-]H:M:S", help="A task's limit. Default: a day."),
    click.option("--gres", type=Forgettable("gpu:1", str), help="What a task needs. Default: gpu:1 with --gpu N."),
    click.option("--sbatch", multiple=True, metavar="KEY=VALUE", help="Any other option of sbatch, such as mem=8G."),
]
PREPARE = [
    click.option(
        "--recipe", metavar="NAME|FILE", help="paper (default with data), cpu, best, another name, or a file."
    ),
    click.option("--ages", type=AGES, help="Default: 16-66, or the data's narrower range."),
    click.option("--pretrain-data", type=PATH, help="Data for the base net. Default: the training split."),
    SEED,
    click.option(
        "--split",
        type=Forgettable("subject|random", _one_of(subject="subject", random="random")),
        help="Default: the data's own, or else by subject.",
    ),
    click.option(
        "--fold",
        type=Forgettable("0..4", _one_of(**{str(n): n for n in range(5)})),
        help="Which fifth is tested. Default: 0.",
    ),
    ALIGNED,
    DETECTOR,
    click.option("-k", "--rankers", type=COUNT, help="How many rankers. Default: one a year."),
    click.option("--self-contained/--shared-pixels", help="Give each threshold LMDBs with their own pixels."),
]
PRETRAIN = [
    *PREPARE,
    *TRAINING_ENGINE,
    click.option("--base", type=PATH, help="A caffemodel to use as the base net, in place of training one."),
    click.option(
        "--precision", type=click.Choice(["float32", "bfloat16"]), help="Of training with torch. Default: the recipe's."
    ),
    YES,
]
FINETUNE = [
    *PRETRAIN,
    click.option("--base-iterations", type=COUNT, help="For the base net. Default: the recipe's."),
    click.option("--iterations", "ranker_iterations", type=COUNT, help="For each ranker. Default: the recipe's."),
    click.option("--guided/--even", help="Give half of the iterations to the rankers with the largest errors."),
    click.option("--out", type=PATH, help="The model folder. Default: weights/<name of the run>."),
]


def run_option(default: str = "runs/default") -> Decorator:
    return click.option(
        "--run", type=click.Path(path_type=Path), default=default, show_default=True, help="The run's folder."
    )


def with_options[Command: Callable[..., Any]](*options: Decorator) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Only what was typed, since a default must not overwrite what the run remembers."""
    source = click.get_current_context().get_parameter_source
    return {name: value for name, value in options.items() if source(name) is ParameterSource.COMMANDLINE}
