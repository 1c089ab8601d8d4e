"""The jobs of a run: their labels, nets and solvers."""

import bisect
import logging
import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from rankingcnn.errors import InputError
from rankingcnn.files import fingerprint, require_space
from rankingcnn.formats.databases import stored_bytes
from rankingcnn.formats.schema import Message
from rankingcnn.jobs import WEIGHTS_FILE, Job
from rankingcnn.model import MEAN_FILE
from rankingcnn.nets import deploy_net, training_net
from rankingcnn.ranking import spread_thresholds
from rankingcnn.run import Run
from rankingcnn.solvers import job_solver
from rankingcnn.stages.prepare import DATA_FOLDER, PRETRAIN_FOLDER, Prepared
from rankingcnn.stages.store import Store

log = logging.getLogger(__name__)

BASE_FOLDER, RANKERS_FOLDER = "base", "rankers"


class BasePlan:
    """The base net learns age groups, from the pretraining data or else from the training split."""

    def __init__(self, run: Run, data: Prepared) -> None:
        own = data.summary.pretrain
        self.store = Store(data.store.folder / PRETRAIN_FOLDER) if own else data.store
        years = 1 if (own or data.summary.main).grouped else run.recipe.band_years
        self._starts = band_starts(self.store.ages["train"], years)
        self.deploy = deploy_net(run.recipe.net, run.recipe.crop_size, groups=len(self._starts))
        labels, seen_as = f"bands_of_{years}", f"../{self.store.folder.relative_to(run.folder)}"
        self.store.label(labels, self.group_of)
        feeds = self.store.feeds(seen_as, labels)
        net = training_net(self.deploy, feeds, f"{seen_as}/{MEAN_FILE}", run.recipe.batch_size)
        solver = _solver(run, self.store, run.recipe.base_solver, run.settings.base_iterations, passes=1)
        self.job = _job(run, Path(BASE_FOLDER), "the base net", net, solver, None, (own or data.summary.main).digest)

    def group_of(self, age: int) -> int:
        return max(0, bisect.bisect_right(self._starts, age) - 1)


def band_starts(ages: Sequence[int], years: int) -> list[int]:
    """The first age of each band that holds somebody. A short range is cut in two."""
    youngest, oldest = min(ages), max(ages)
    if youngest == oldest:
        raise InputError(f"Every pretraining image has the age {youngest}, so there are no groups to learn.")
    years = min(years, math.ceil((oldest - youngest + 1) / 2))
    return sorted({age - (age - youngest) % years for age in ages})


def label_thresholds(run: Run, data: Prepared) -> list[int]:
    """Choose the thresholds, and write the LMDBs of each."""
    youngest, oldest = data.summary.ages
    wanted, most = run.settings.rankers, oldest - youngest
    if wanted and wanted > most:
        log.warning("K=%d is cut to %d: the ages %d-%d allow no more thresholds.", wanted, most, youngest, oldest)
    thresholds = spread_thresholds(youngest, oldest, min(wanted or most, most))
    missing = [k for k in thresholds if not (data.store.folder / _labels(run, k)).exists()]
    if run.settings.self_contained:
        images = data.summary.main.images["train"] + data.summary.main.images["val"]
        require_space(run.folder, len(missing) * stored_bytes(images, run.recipe.image_size), "self-contained LMDBs")
    for k in missing:
        data.store.label(_labels(run, k), partial(_is_older, k), run.settings.self_contained)
    return thresholds


def ranker_solver(run: Run, data: Prepared) -> Message:
    recipe = run.recipe
    return _solver(run, data.store, recipe.ranker_solver, run.settings.ranker_iterations, recipe.min_ranker_passes)


def ranker_jobs(run: Run, data: Prepared, thresholds: Sequence[int], base_sha256: str | None) -> list[Job]:
    deploy, solver = deploy_net(run.recipe.net, run.recipe.crop_size), ranker_solver(run, data)
    seen_as, start = f"../../{DATA_FOLDER}", f"../../{BASE_FOLDER}/{WEIGHTS_FILE}"
    inputs = f"{data.summary.main.digest} {base_sha256}"
    jobs = []
    for k in thresholds:
        feeds = data.store.feeds(seen_as, _labels(run, k), run.settings.self_contained)
        net = training_net(deploy, feeds, f"{seen_as}/{MEAN_FILE}", run.recipe.batch_size)
        jobs.append(_job(run, ranker_folder(k), f'the ranker "older than {k}?"', net, solver, start, inputs))
    return jobs


def ranker_folder(threshold: int) -> Path:
    return Path(RANKERS_FOLDER, f"older_than_{threshold}")


def _is_older(threshold: int, age: int) -> int:
    return int(age > threshold)


def _labels(run: Run, threshold: int) -> str:
    return f"older_than_{threshold}" + "_with_images" * run.settings.self_contained


def _solver(run: Run, store: Store, text: str, iterations: int | None, passes: float) -> Message:
    train, val = (len(store.ages[split]) / run.recipe.batch_size for split in ("train", "val"))
    return job_solver(text, run.settings.seed, iterations, passes, (train, val))


def _job(run: Run, folder: Path, title: str, net: Message, solver: Message, start: str | None, inputs: str) -> Job:
    identity = fingerprint(inputs, net.SerializeToString(), solver.SerializeToString())
    return Job(run.folder, run.folder / folder, title, net, solver, start, identity)
