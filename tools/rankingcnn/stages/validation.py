"""A model's answers on the run's validation images, which several steps need and which are kept for them."""

from rankingcnn.array_cache import cached_arrays
from rankingcnn.digests import fingerprint
from rankingcnn.model import Model
from rankingcnn.run import Run
from rankingcnn.stages.prepare import Prepared
from rankingcnn.voting import Estimates, estimate_ages


def validation_estimates(run: Run, data: Prepared, model: Model) -> Estimates:
    def compute() -> Estimates:
        with (
            run.engine.scorer(model.deploy, model.folder) as scorer,
            run.watcher.task("Predicting the validation images", len(data.store.ages["val"])) as advance,
        ):
            return estimate_ages(model, scorer, data.store.faces("val"), False, advance)

    key = fingerprint(model.card.identity, data.summary.main.digest)
    return Estimates(**cached_arrays(run.folder, "validation", key, lambda: vars(compute())))
