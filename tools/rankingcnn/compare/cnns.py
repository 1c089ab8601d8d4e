"""The baselines that are one net: the rankers' base, fine-tuned with another head."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rankingcnn.array_cache import cached_arrays
from rankingcnn.compare.tuning import Outcome, climb, mean_error
from rankingcnn.digests import fingerprint
from rankingcnn.errors import RunError
from rankingcnn.files import write_whole
from rankingcnn.formats.logs import read_log, training_seconds
from rankingcnn.formats.prototxt import to_text
from rankingcnn.formats.weights import Floats
from rankingcnn.heads import Head, Reading, Regression, Thresholds, class_probabilities, classes_of, read_classes
from rankingcnn.jobs import WEIGHTS_FILE, DivergenceError, Job
from rankingcnn.model import DEPLOY_FILE, Model
from rankingcnn.ranking import Reals
from rankingcnn.run import Run
from rankingcnn.stages.planning import Clones, ranker_solver
from rankingcnn.stages.prepare import Prepared
from rankingcnn.stages.training import claim, train
from rankingcnn.voting import from_shared_heads, net_scores

log = logging.getLogger(__name__)

BASELINES_FOLDER = Path("baselines")
RANKERS_WORTH = 2  # of iterations for each trial, unless the user says otherwise


@dataclass(frozen=True)
class Net:
    name: str
    head: Head
    first_rate: float  # as a multiple of the rankers'
    read: Callable[[Floats], Reals]


@dataclass(frozen=True)
class Cnns:
    run: Run
    data: Prepared
    model: Model

    def multiclass(self, reading: Reading) -> Net:
        ages = range(self.model.card.ages[0], self.model.card.ages[1] + 1)
        head = classes_of([(age, age) for age in ages])
        return Net("multiclass_cnn", head, 4, lambda scores: read_classes(class_probabilities(scores), ages, reading))

    def regression(self) -> Net:
        ages = self.data.store.ages["train"]
        centre, spread = round(float(np.mean(ages))), max(1, round(float(np.std(ages))))
        span = self.model.card.ages
        head = Regression(centre, spread)
        return Net("mr_cnn", head, 1, lambda s: (centre + spread * s.astype(float).mean(axis=(1, 2))).clip(*span))

    def ordinal(self) -> Net:
        card = self.model.card
        head = Thresholds(card.thresholds)  # its loss is a sum over them, hence the low rate
        return Net("or_cnn", head, 0.25, lambda scores: from_shared_heads(card, scores).ages)

    def tuned(self, net: Net) -> tuple[Job, Outcome]:
        """The job with the best learning rate, and what it gives."""
        ages, trials = np.array(self.data.store.ages["val"], float), {}

        def error(multiple: float) -> float:
            job = self._job(net, multiple)
            trials[multiple] = job, (result := self._trial(net, job))
            return mean_error(net.read(result["val"]), ages) if len(result["val"]) else math.inf

        errors = climb(error, net.first_rate)
        best = min(errors, key=errors.__getitem__)
        job, result = trials[best]
        if errors[best] == math.inf:
            raise RunError(f"{net.name} diverged at every learning rate that was tried. The log is {job.log}")
        setting = f"rate {job.solver.base_lr:.3g}, {job.iterations:,} iterations"
        seconds = sum(training_seconds(read_log(each.log)) for each, _ in trials.values())
        estimates = net.read(result["test"]).astype(np.float64).round(3)
        return job, Outcome(setting, errors[best], estimates, seconds, float(result["seconds"]), trials=len(trials))

    def _job(self, net: Net, multiple: float) -> Job:
        run, data = self.run, self.data
        iterations = run.settings.baseline_iterations or RANKERS_WORTH * ranker_solver(run, data).max_iter
        solver = ranker_solver(run, data, iterations)
        solver.base_lr *= multiple
        folder, title = BASELINES_FOLDER / f"{net.name}_x{multiple:g}", f"{net.name} at the rate {solver.base_lr:.3g}"
        base = self.model.card.training.base
        return Clones(run, data, base.sha256 if base else None).single(net.head, solver, folder, title)

    def _trial(self, net: Net, job: Job) -> dict[str, Any]:
        run, store, deploy = self.run, self.data.store, self.run.recipe.deploy(net.head)

        def compute() -> dict[str, Any]:
            try:
                train(run, claim(run, [job]), deploy, job.title)
            except DivergenceError:
                log.info("%s diverged, so that rate is out.", job.title)
                return {"val": []}
            write_whole(job.folder / DEPLOY_FILE, to_text(deploy))
            protocol = self.model.mean, run.recipe.crop_size, run.recipe.test_crops
            with run.engine.scorer(deploy, job.folder) as scorer:
                val, started = net_scores(scorer, WEIGHTS_FILE, store.faces("val"), *protocol), time.perf_counter()
                test = net_scores(scorer, WEIGHTS_FILE, store.faces("test"), *protocol)
            return {"val": val, "test": test, "seconds": time.perf_counter() - started}

        key = fingerprint(job.fingerprint, store.test_pixels, run.recipe.test_crops)
        return cached_arrays(run.folder, job.folder.name, key, compute)
