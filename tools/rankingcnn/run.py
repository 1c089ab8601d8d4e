"""A run folder: its lock, and the settings that it remembers from one step to the next."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import filelock
from pydantic import BaseModel, ConfigDict

from agefaces.detectors import DetectorName
from rankingcnn.engines import Engine, choose_engine
from rankingcnn.errors import InputError, RunError
from rankingcnn.files import read_document, write_document
from rankingcnn.recipe import Recipe, load_recipe, locate_recipe
from rankingcnn.watcher import Watcher

RUN_FILE = "run.json"
LOCK_FILE = ".lock"


class Settings(BaseModel):
    """What the user has said so far. None stands for the default."""

    model_config = ConfigDict(extra="forbid")

    data: Path | None = None
    pretrain_data: Path | None = None
    recipe: str | None = None
    ages: tuple[int, int] | None = None
    split: Literal["subject", "random"] | None = None
    fold: int | None = None
    seed: int = 0
    aligned: bool = False
    detector: DetectorName | None = None
    self_contained: bool = False
    base: Path | None = None
    base_iterations: int | None = None
    rankers: int | None = None
    ranker_iterations: int | None = None
    out: Path | None = None
    engine: str = "auto"
    gpu: str = "auto"
    precision: str | None = None


class RunFile(BaseModel):
    format_version: Literal[1] = 1
    settings: Settings
    recipe: Recipe
    model: Path | None = None  # where the rankers were last published


@dataclass
class Run:
    folder: Path
    settings: Settings
    recipe: Recipe
    model: Path | None
    told: frozenset[str]  # the settings that this command gave
    watcher: Watcher

    @cached_property
    def engine(self) -> Engine:
        precision = self.settings.precision or self.recipe.precision
        return choose_engine(self.settings.engine, self.settings.gpu, self.recipe.engine, precision)

    @property
    def detector(self) -> DetectorName:
        return self.settings.detector or self.recipe.detector

    @property
    def out(self) -> Path:
        """Where the model is to be published."""
        return self.settings.out or Path("weights", self.folder.resolve().name).resolve()

    def save(self) -> None:
        """Remember the settings. Steps call this once they have accepted them, so a typo is not kept."""
        document = RunFile(settings=self.settings, recipe=self.recipe, model=self.model)
        write_document(self.folder / RUN_FILE, document)


@contextmanager
def open_run(folder: Path, options: Mapping[str, object], watcher: Watcher) -> Iterator[Run]:
    """Lock a run, new or old, and lay `options` over the settings that it remembers."""
    if folder.exists() and not any((folder / name).exists() for name in (RUN_FILE, LOCK_FILE)):
        own_names = ("data", "drawn", "base", "rankers", "crossval", "predictions.csv", "metrics.json", "report.html")
        if folder.is_file() or any((folder / name).exists() for name in own_names):
            raise InputError(f"{folder} is not a run, and a run would overwrite what is in it. Name another.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK_FILE)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise RunError(f"Another command is working on {folder}. Wait for it, or name another run.") from None
    try:
        saved = read_document(folder / RUN_FILE, RunFile) if (folder / RUN_FILE).exists() else None
        settings = Settings.model_validate({**(saved.settings.model_dump() if saved else {}), **options})
        recipe = _recipe(settings, saved, "recipe" in options)
        yield Run(folder, settings, recipe, saved.model if saved else None, frozenset(options), watcher)
    finally:
        lock.release()


def _recipe(settings: Settings, saved: RunFile | None, told: bool) -> Recipe:
    if settings.recipe is None:
        return load_recipe("paper" if settings.data else "demo")
    file = Path(settings.recipe)
    if saved and not told and file.is_absolute() and not file.exists():
        return saved.recipe
    settings.recipe = locate_recipe(settings.recipe)
    return load_recipe(settings.recipe)
