"""An open run: the settings and the recipe that it remembers from one step to the next."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Final, Literal

from pydantic import BaseModel

from agefaces.detectors import DetectorName
from rankingcnn.dispatch.queue import active_submission
from rankingcnn.documents import read_versioned, validating, write_document
from rankingcnn.engines import Engine, choose_engine
from rankingcnn.locks import RUN_FILE, locked
from rankingcnn.recipe import Recipe, load_recipe, locate_recipe
from rankingcnn.settings import Settings
from rankingcnn.watcher import Watcher

log = logging.getLogger(__name__)

FORMAT_VERSION: Final = 2


class RunFile(BaseModel):
    format_version: Literal[1, 2] = FORMAT_VERSION
    release: str = "0.1.0"  # whose built-in recipe the run took; the first did not say
    settings: Settings
    recipe: Recipe
    model: Path | None = None  # where the rankers were last published


@dataclass
class Run:
    folder: Path
    settings: Settings
    recipe: Recipe
    release: str
    model: Path | None
    told: frozenset[str]  # the settings that this command gave
    watcher: Watcher

    @cached_property
    def engine(self) -> Engine:
        """Of this process. With a cluster, the cards that were asked for are the nodes'."""
        gpu = "auto" if self.settings.cluster and self.settings.gpu != "none" else self.cards[0]
        only_torch = self.settings.engine == "auto" and self.recipe.needs_torch and self.model is None
        return choose_engine("torch" if only_torch else self.settings.engine, gpu, self.recipe.engine, self.precision)

    def check_engine(self) -> None:
        """Open it now, and so install it."""
        _ = self.engine

    @property
    def cards(self) -> list[str]:
        return self.settings.gpu.split(",")

    @property
    def precision(self) -> str:
        return self.settings.precision or self.recipe.precision

    @property
    def detector(self) -> DetectorName:
        return self.settings.detector or self.recipe.detector

    @property
    def out(self) -> Path:
        """Where the model is to be published."""
        return self.settings.out or Path("weights", self.folder.resolve().name).resolve()

    def save(self) -> None:
        """Remember the settings. Steps call this once they have accepted them, so a typo is not kept."""
        if active_submission(self.folder):
            return  # the remembered settings are those that attach to it
        document = RunFile(release=self.release, settings=self.settings, recipe=self.recipe, model=self.model)
        write_document(self.folder / RUN_FILE, document)


def read_run(folder: Path) -> RunFile:
    return read_versioned(folder / RUN_FILE, RunFile, FORMAT_VERSION)


@contextmanager
def open_run(folder: Path, options: Mapping[str, object], watcher: Watcher) -> Iterator[Run]:
    """Lock a run, new or old, and lay `options` over the settings that it remembers."""
    with locked(folder, RUN_FILE):
        saved = read_run(folder) if (folder / RUN_FILE).exists() else None
        with validating("An option"):
            settings = Settings.model_validate({**(saved.settings.model_dump() if saved else {}), **options})
        recipe, release = _recipe(settings, saved, "recipe" in options)
        yield Run(folder, settings, recipe, release, saved.model if saved else None, frozenset(options), watcher)


def _recipe(settings: Settings, saved: RunFile | None, told: bool) -> tuple[Recipe, str]:
    name = settings.recipe or ("paper" if settings.data else "demo")
    if saved and not told and Path(name).is_absolute() and not Path(name).exists():
        return saved.recipe, saved.release
    recipe, release = load_recipe(name := locate_recipe(name)), version("rankingcnn")
    settings.recipe, is_own = settings.recipe and name, Path(name).is_absolute()
    # An upgrade must not make a run train again because a built-in recipe, or one that the user's extends, has changed.
    same_name = saved and saved.recipe.name == recipe.name and saved.settings.recipe in (None, name)
    if saved and same_name and saved.release != release and saved.recipe != recipe and not (is_own and told):
        how = "Name its file again to read it anew" if is_own else "A new run takes today's"
        log.info("This run keeps the %s recipe of release %s. %s.", recipe.name, saved.release, how)
        return saved.recipe, saved.release
    return recipe, release
