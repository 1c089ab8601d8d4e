"""Section 3.2.2 of the paper: spend the iterations on the rankers with the largest validation errors."""

import logging
from collections.abc import Sequence

import numpy as np

from rankingcnn.documents import write_document
from rankingcnn.jobs import RECORD_FILE, WEIGHTS_FILE, Job, JobRecord
from rankingcnn.ranking import Reals, margin
from rankingcnn.run import Run
from rankingcnn.stages.planning import PROBES_FOLDER, Clones, mean_image, ranker_solver
from rankingcnn.stages.prepare import Prepared
from rankingcnn.stages.training import claim, train
from rankingcnn.theory import ranker_costs
from rankingcnn.voting import net_scores

log = logging.getLogger(__name__)


def guided_jobs(run: Run, data: Prepared, thresholds: Sequence[int], clones: Clones) -> list[Job]:
    """Each ranker's last job. Half of the even budget goes to a first round for all, and the rest to the worst."""
    each = ranker_solver(run, data).max_iter
    first = max(1, each // 2)
    probes = [clones.ranker(k, ranker_solver(run, data, first), PROBES_FOLDER) for k in thresholds]
    records = train(run, claim(run, probes), run.recipe.deploy(), "the first round of the rankers")
    errors = np.array([_error(run, data, *probe) for probe in zip(thresholds, probes, records, strict=True)])
    shares = share_out(len(thresholds) * (each - first), errors)
    log.info("Further iterations by threshold: %s.", ", ".join(map("{}: {}".format, thresholds, shares, strict=True)))
    jobs = []
    for k, probe, record, share in zip(thresholds, probes, records, shares, strict=True):
        further = Clones(run, data, record.sha256, probe.folder.relative_to(run.folder))
        jobs.append(further.ranker(k, ranker_solver(run, data, share)) if share else probe)
    return jobs


def share_out(budget: int, errors: Reals) -> list[int]:
    """The whole budget, among the worse half, in proportion to their errors.

    >>> share_out(100, np.array([0.1, 0.6, 0.2, 0.4]))
    [0, 60, 0, 40]
    """
    weights = errors + 1e-9
    weights[np.argsort(errors, kind="stable")[: len(errors) // 2]] = 0
    return [int(share) for share in np.diff(np.round(budget * weights.cumsum() / weights.sum()), prepend=0)]


def _error(run: Run, data: Prepared, threshold: int, job: Job, record: JobRecord) -> float:
    """The mean of Theorem 1's cost on the validation images."""
    if "cost" not in record.validation:
        faces, mean = data.store.faces("val"), mean_image(run, data.store)
        with run.engine.scorer(run.recipe.deploy(), job.folder) as scorer:
            scores = net_scores(scorer, WEIGHTS_FILE, faces, mean, run.recipe.crop_size, "centre")
        votes = margin(scores[:, 0]) > 0
        record.validation["cost"] = float(
            ranker_costs(votes[:, None], np.array(data.store.ages["val"], float), [threshold]).mean()
        )
        write_document(job.folder / RECORD_FILE, record)
    return record.validation["cost"]
