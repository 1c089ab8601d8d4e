"""Each method of the comparison, with its features and its result kept for the next time."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from agefaces.tables import read_table
from rankingcnn.array_cache import cached_arrays
from rankingcnn.compare import features, reduction
from rankingcnn.compare.cnns import Cnns
from rankingcnn.compare.features import SPLITS, Features
from rankingcnn.compare.svms import Svms
from rankingcnn.compare.tuning import Outcome, mean_error
from rankingcnn.digests import fingerprint
from rankingcnn.formats.logs import read_log, training_seconds
from rankingcnn.formats.weights import read_weights
from rankingcnn.jobs import LOG_FILE, WEIGHTS_FILE, Job
from rankingcnn.model import Model, ranker_file
from rankingcnn.nets import head_of
from rankingcnn.ranking import ages_from_votes, margin, says_yes
from rankingcnn.run import Run
from rankingcnn.stages.planning import net_folders
from rankingcnn.stages.prepare import Prepared
from rankingcnn.stages.results import VOTES_FILE
from rankingcnn.stages.training import claim, train
from rankingcnn.stages.validation import validation_estimates
from rankingcnn.theory import ranker_costs, ranks_of


class Baselines:
    def __init__(self, run: Run, data: Prepared, model: Model, metrics: dict[str, Any]) -> None:
        self._run, self._data, self._model, self._metrics = run, data, model, metrics
        self._ages = {split: np.array(data.store.ages[split], float) for split in SPLITS}
        self._svms, self._cnns = Svms(self._ages, model.card.thresholds, model.card.ages), Cnns(run, data, model)
        self._images = fingerprint(data.summary.main.digest, data.store.test_pixels)

    def outcome(self, name: str) -> Outcome:
        svms, cnns, thresholds = self._svms, self._cnns, self._model.card.thresholds
        nets = {
            "multiclass_cnn": cnns.multiclass("mode"),
            "multiclass_cnn_median": cnns.multiclass("median"),
            "dex": cnns.multiclass("mean"),
            "mr_cnn": cnns.regression(),
            "or_cnn": cnns.ordinal(),
        }
        if name in nets:
            return cnns.tuned(nets[name])[1]
        if name == "ranking_cnn":
            return self._ranking_cnn()
        if name == "cnn_features_svm":
            job, _ = cnns.tuned(nets["multiclass_cnn"])
            return self._kept(name, job.fingerprint, lambda: svms.multiclass(self._multiclass_features(job)))
        if name == "ranker_features_ranking_svm":
            return self._kept(name, self._model.card.identity, lambda: svms.ranking_on_each(self._ranker_features))

        def engineered() -> Features:
            return self._bif_olpp if name.startswith("bif") else self._scattering

        if name.endswith("ranking_svm"):
            return self._kept(name, thresholds, lambda: svms.ranking(engineered()))
        return self._kept(name, None, lambda: svms.multiclass(engineered()))

    def worst_training_cost(self) -> float:
        """Theorem 3's first term. A ranker's head turns its kept features into its votes on the training images."""
        model, votes = self._model, []

        def compute() -> dict[str, float]:
            for k in model.card.thresholds:
                weight, *bias = read_weights(model.verified(ranker_file(k)))[head_of(model.deploy).name]
                scores = self._ranker_features(k).train.astype(np.float32) @ weight.reshape(-1, weight.shape[-1]).T
                votes.append(margin(scores + sum(each.ravel() for each in bias)) > 0)
            ranks = ranks_of(self._ages["train"], model.card.thresholds)
            return {"cost": ranker_costs(np.array(votes).T, ranks, range(1, len(votes) + 1)).mean(axis=0).max()}

        return float(self._cached("training_costs", model.card.identity, compute)["cost"])

    def _ranking_cnn(self) -> Outcome:
        run, card = self._run, self._model.card
        rows = read_table(run.folder / VOTES_FILE, ["image", "status"])
        older = np.array([[row.number(f"older_than_{k}") for k in card.thresholds] for row in rows])
        votes = says_yes(older[~np.isnan(older[:, 0])])
        error = mean_error(validation_estimates(run, self._data, self._model).ages, self._ages["val"])
        logs = [run.folder / job / LOG_FILE for jobs in net_folders(card).values() for job in jobs]
        seconds = sum(training_seconds(read_log(log)) for log in logs)
        setting = f"the recipe's, {card.training.ranker_iterations:,} iterations a ranker"
        estimates = ages_from_votes(votes, card.thresholds, card.ages)
        return Outcome(setting, error, estimates, seconds, self._metrics["seconds"], votes)

    @cached_property
    def _bif_olpp(self) -> Features:
        def reduce() -> Features:
            components = partial(reduction.principal_components, most=reduction.BEFORE_OLPP)
            raw = self._features("bif", None, lambda: self._extract(features.bif, "BIF"))
            return raw.mapped(components).mapped(partial(reduction.locality_preserving, self._ages["train"]))

        return self._features("bif_olpp", None, reduce)

    @cached_property
    def _scattering(self) -> Features:
        raw = self._features("scattering", None, lambda: self._extract(features.scattering, "the scattering transform"))
        return raw.mapped(reduction.principal_components)

    def _multiclass_features(self, job: Job) -> Features:
        deploy = self._run.recipe.deploy(self._cnns.multiclass("mode").head)

        def compute() -> Features:
            # Its trial may have come from the cache while other settings had the net itself shelved.
            train(self._run, claim(self._run, [job]), deploy, job.title)
            with self._run.engine.scorer(deploy, job.folder) as scorer:
                hidden = features.hidden_layer(scorer, WEIGHTS_FILE, self._model.mean, self._run.recipe.crop_size)
                return self._extract(hidden, "the multi-class CNN's features")

        return self._features("multiclass_cnn_features", job.fingerprint, compute)

    def _ranker_features(self, threshold: int) -> Features:
        model, name = self._model, ranker_file(threshold)

        def compute() -> Features:
            with self._run.engine.scorer(model.deploy, model.folder) as scorer:
                hidden = features.hidden_layer(
                    scorer, model.verified(name).name, model.mean, self._run.recipe.crop_size
                )
                return self._extract(hidden, f"the features of ranker {threshold}")

        return self._features(f"ranker_{threshold}_features", model.card.sha256[name], compute)

    def _extract(self, extractor: features.Extractor, title: str) -> Features:
        return features.extract(self._data.store, extractor, title, self._run.watcher)

    def _features(self, name: str, source: object, compute: Callable[[], Features]) -> Features:
        return Features(**self._cached(name, source, lambda: vars(compute())))

    def _kept(self, name: str, source: object, compute: Callable[[], Outcome]) -> Outcome:
        return Outcome(**self._cached(name, source, lambda: vars(compute())))

    def _cached(self, name: str, source: object, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        return cached_arrays(self._run.folder, name, fingerprint(self._images, source), compute)
