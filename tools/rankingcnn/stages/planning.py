"""The jobs of a run: their labels, nets and solvers."""

import logging
import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from rankingcnn.digests import fingerprint
from rankingcnn.errors import InputError
from rankingcnn.files import require_space
from rankingcnn.formats.databases import stored_bytes
from rankingcnn.formats.schema import Message
from rankingcnn.formats.weights import Floats, read_mean
from rankingcnn.heads import Classes, Head, Thresholds, classes_of
from rankingcnn.jobs import WEIGHTS_FILE, Job
from rankingcnn.model import MEAN_FILE, ModelCard
from rankingcnn.nets import base_net, training_net
from rankingcnn.ranking import spread_thresholds
from rankingcnn.run import Run
from rankingcnn.solvers import job_solver
from rankingcnn.stages.prepare import DATA_FOLDER, PRETRAIN_FOLDER, Prepared
from rankingcnn.stages.store import Store

log = logging.getLogger(__name__)

BACKBONE_FOLDER, BASE_FOLDER, RANKERS_FOLDER = Path("backbone"), Path("base"), Path("rankers")
SINGLE_FOLDER, PROBES_FOLDER, MEMBERS_FOLDER = RANKERS_FOLDER / "all", Path("probes"), Path("members")


class BasePlan:
    """The base net learns age groups, from the pretraining data or else from the training split."""

    def __init__(self, run: Run, data: Prepared, backbone_sha256: str | None) -> None:
        own = data.summary.pretrain
        self.store = Store(data.store.folder / PRETRAIN_FOLDER) if own else data.store
        years = 1 if (own or data.summary.main).grouped else run.recipe.band_years
        self.head = Classes(f"bands_of_{years}", band_starts(self.store.ages["train"], years))
        self.deploy = base_net(run.recipe.deploy(), self.head)
        self.store.label(self.head.labels, self.head.label)
        seen_as = f"../{self.store.folder.relative_to(run.folder)}"
        net = _training_net(run, self.deploy, seen_as, self.head.labels)
        solver = _solver(run, self.store, run.recipe.base_solver, run.settings.base_iterations, passes=1)
        inputs = " ".join(filter(None, [(own or data.summary.main).digest, backbone_sha256]))
        start = f"../{BACKBONE_FOLDER}/{WEIGHTS_FILE}" if backbone_sha256 else None
        self.job = _job(run, BASE_FOLDER, "the base net", net, solver, start, inputs)


class Clones:
    """Plans jobs that start from a finished net, by default the base net. Their folders lie two below the run."""

    def __init__(self, run: Run, data: Prepared, sha256: str | None, source: Path = BASE_FOLDER) -> None:
        self._run, self._store = run, data.store
        self._start, self._inputs = f"../../{source}/{WEIGHTS_FILE}", f"{data.summary.main.digest} {sha256}"

    def ranker(self, threshold: int, solver: Message, parent: Path = RANKERS_FOLDER) -> Job:
        run, title = self._run, f'the ranker "older than {threshold}?"'
        net = _training_net(run, run.recipe.deploy(), f"../../{DATA_FOLDER}", _labels(run, threshold))
        return _job(run, parent / _ranker_name(threshold), title, net, solver, self._start, self._inputs)

    def single(self, head: Head, solver: Message, folder: Path, title: str) -> Job:
        """One net that answers for all ages."""
        self._store.label(head.labels, head.label)
        net = _training_net(self._run, self._run.recipe.deploy(head), f"../../{DATA_FOLDER}", head.labels, head)
        return _job(self._run, folder, title, net, solver, self._start, self._inputs)


def band_starts(ages: Sequence[int], years: int) -> list[int]:
    """The first age of each band that holds somebody. A short range is cut in two."""
    youngest, oldest = min(ages), max(ages)
    if youngest == oldest:
        raise InputError(f"Every pretraining image has the age {youngest}, so there are no groups to learn.")
    years = min(years, math.ceil((oldest - youngest + 1) / 2))
    return sorted({age - (age - youngest) % years for age in ages})


def label_thresholds(run: Run, data: Prepared) -> list[int]:
    """Choose the thresholds. Where each has a net of its own, write its LMDBs."""
    youngest, oldest = data.summary.ages
    wanted, most = run.settings.rankers, oldest - youngest
    if run.recipe.head == "classes":
        return []
    if wanted and wanted > most:
        log.warning("K=%d is cut to %d: the ages %d-%d allow no more thresholds.", wanted, most, youngest, oldest)
    thresholds = spread_thresholds(youngest, oldest, min(wanted or most, most))
    missing = [k for k in thresholds if not single_head(run, thresholds) and not data.store.has(_labels(run, k))]
    if run.settings.self_contained:
        images = data.summary.main.images["train"] + data.summary.main.images["val"]
        require_space(run.folder, len(missing) * stored_bytes(images, run.recipe.image_size), "self-contained LMDBs")
    for k in missing:
        data.store.label(_labels(run, k), partial(_is_older, k), run.settings.self_contained)
    return thresholds


def single_head(run: Run, thresholds: Sequence[int]) -> Head | None:
    """The head of the recipe's one net, or None where each threshold has a net."""
    heads = {"shared": Thresholds(thresholds, run.recipe.soft_years), "classes": classes_of(run.recipe.groups)}
    return heads.get(run.recipe.head)  # type: ignore[return-value]


def ranker_solver(run: Run, data: Prepared, iterations: int | None = None) -> Message:
    recipe, iterations = run.recipe, iterations or run.settings.ranker_iterations
    return _solver(run, data.store, recipe.ranker_solver, iterations, recipe.min_ranker_passes)


def net_folders(card: ModelCard) -> dict[int, list[Path]]:
    """The jobs that made each of a model's nets, by threshold. A single net goes under 0."""
    if card.head != "separate":
        return {0: [SINGLE_FOLDER]}
    parents = [PROBES_FOLDER, RANKERS_FOLDER] if card.training.guided else [RANKERS_FOLDER]
    return {k: [parent / _ranker_name(k) for parent in parents] for k in card.thresholds}


def mean_image(run: Run, store: Store) -> Floats:
    """What training takes off each image."""
    own = read_mean(store.folder / MEAN_FILE)
    return np.full_like(own, np.array(run.recipe.mean)[:, None, None]) if run.recipe.mean else own


def _is_older(threshold: int, age: int) -> int:
    return int(age > threshold)


def _ranker_name(threshold: int) -> str:
    return f"older_than_{threshold}"


def _labels(run: Run, threshold: int) -> str:
    return _ranker_name(threshold) + "_with_images" * run.settings.self_contained


def _training_net(run: Run, deploy: Message, seen_as: str, labels: str, head: Head | None = None) -> Message:
    feeds = Store.feeds(seen_as, labels, with_images=labels.endswith("_with_images"))
    return training_net(deploy, feeds, run.recipe.mean or f"{seen_as}/{MEAN_FILE}", run.recipe.batch_size, head)


def _solver(run: Run, store: Store, text: str, iterations: int | None, passes: float) -> Message:
    train, val = (len(store.ages[split]) / run.recipe.batch_size for split in ("train", "val"))
    return job_solver(text, run.settings.seed, iterations, passes, (train, val))


def _job(run: Run, folder: Path, title: str, net: Message, solver: Message, start: str | None, inputs: str) -> Job:
    augment = run.recipe.augment
    extra = [augment.identity] if augment else []
    identity = fingerprint(inputs, net.SerializeToString(), solver.SerializeToString(), *extra)
    return Job(run.folder, run.folder / folder, title, net, solver, start, identity, augment)
