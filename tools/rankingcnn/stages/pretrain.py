"""The base net: trained on age groups, or taken from the user's caffemodel."""

import logging
from pathlib import Path

import numpy as np

from agefaces.parallel import chunks
from rankingcnn.crops import crop_faces, faces_per_chunk
from rankingcnn.errors import InputError, RunError
from rankingcnn.files import fingerprint, sha256, write_document
from rankingcnn.formats.databases import read_database
from rankingcnn.formats.weights import fit_weights, read_mean, read_weights, write_weights
from rankingcnn.jobs import RECORD_FILE, WEIGHTS_FILE, JobRecord, claim_folders, finished_record
from rankingcnn.metrics import chance_test
from rankingcnn.model import MEAN_FILE
from rankingcnn.nets import deploy_net, head_of
from rankingcnn.run import Run
from rankingcnn.stages.planning import BASE_FOLDER, BasePlan, ranker_solver
from rankingcnn.stages.prepare import Prepared
from rankingcnn.stages.training import parameter_shapes, train

log = logging.getLogger(__name__)

LEVI_HASSNER_NAMES = {"conv1": "C1", "conv2": "C3", "conv3": "C5", "fc6": "F7", "fc7": "F8"}
GIVEN = "given by the user"
SIGNIFICANCE = 0.05


def pretrain(run: Run, data: Prepared, rankers: int) -> JobRecord:
    """`rankers` is how many will follow, for the estimate of the time."""
    if run.settings.base:
        return _adopt(run, run.settings.base)
    plan, shortened = BasePlan(run, data), run.settings.base_iterations is not None
    folder = plan.job.folder
    claim_folders(run.folder, [(folder, plan.job.fingerprint)])
    if (record := finished_record(folder)) is None:
        following = (0 if shortened else rankers, ranker_solver(run, data).max_iter)
        train(run, [plan.job], parameter_shapes(run, plan.deploy), "the base net", following)
        record = finished_record(folder)
        assert record is not None
    if not record.validation:
        record.validation = _validate(run, plan)
        write_document(folder / RECORD_FILE, record)
    run.save()
    result = "puts {accuracy:.1%} of the validation images in the right age group, where chance gives {chance:.1%}"
    result = result.format_map(record.validation)
    if record.validation["p_value"] < SIGNIFICANCE:
        log.info("The base net is finished. It %s.", result)
    elif shortened:
        log.warning("The base net is no better than chance after %d iterations: it %s.", record.iterations, result)
    else:
        raise RunError(
            f"The base net is no better than chance: it {result}. Check the labels and the learning rate. "
            f"To go on anyway, give `pretrain --iterations {record.iterations}`. The log is {plan.job.log}"
        )
    return record


def _validate(run: Run, plan: BasePlan) -> dict[str, float]:
    mean, size = read_mean(plan.store.folder / MEAN_FILE), run.recipe.crop_size
    guesses, truth = [], []
    with run.engine.scorer(plan.deploy, plan.job.folder) as scorer:
        for chunk in chunks(read_database(plan.store.folder / "val"), faces_per_chunk(size, "centre")):
            scorer.hold(crop_faces(np.stack([face for face, _ in chunk]), mean, size, "centre"))
            guesses += scorer.scores(WEIGHTS_FILE, np.arange(len(chunk)), exact=True).values.argmax(axis=1).tolist()
            truth += [plan.group_of(age) for _, age in chunk]
    return chance_test(np.array(guesses), np.array(truth))


def _adopt(run: Run, source: Path) -> JobRecord:
    """Keep the trunk of a caffemodel, under this net's layer names."""
    folder = run.folder / BASE_FOLDER
    record = finished_record(folder)
    if record and record.engine == GIVEN and "base" not in run.told and not source.exists():
        return record
    if not source.is_file():
        raise InputError(f"There is no caffemodel at {source}.")
    deploy = deploy_net(run.recipe.net, run.recipe.crop_size)
    identity = fingerprint(sha256(source), deploy.SerializeToString())
    if record is None or record.fingerprint != identity:
        shapes = parameter_shapes(run, deploy)
        del shapes[head_of(deploy).name]
        weights = read_weights(source)
        weights |= {ours: weights[name] for name, ours in LEVI_HASSNER_NAMES.items() if name in weights.keys() - shapes}
        try:
            trunk = fit_weights(weights, shapes, source)
        except InputError as misfit:
            hint = " Levi and Hassner's net fits RECIPE=released." if "conv1" in weights else ""
            raise InputError(f"{misfit}{hint}") from None
        claim_folders(run.folder, [(folder, identity)])
        write_weights(folder / WEIGHTS_FILE, trunk)
        record = JobRecord(fingerprint=identity, sha256=sha256(folder / WEIGHTS_FILE), engine=GIVEN)
        write_document(folder / RECORD_FILE, record)
    run.save()
    log.info("The base net is %s.", source)
    return record
