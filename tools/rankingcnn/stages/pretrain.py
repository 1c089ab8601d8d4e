"""The base net: trained on age groups, or taken from a backbone or the user's caffemodel."""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np

from rankingcnn.backbones import convert_backbone, fetch_backbone
from rankingcnn.digests import fingerprint, sha256
from rankingcnn.documents import write_document
from rankingcnn.errors import InputError, RunError
from rankingcnn.formats.weights import Shapes, Weights, fit_weights, read_weights
from rankingcnn.jobs import RECORD_FILE, WEIGHTS_FILE, JobRecord, finished_record
from rankingcnn.metrics import chance_test
from rankingcnn.nets import head_of
from rankingcnn.recipe import IMAGENET_DEVIATIONS
from rankingcnn.run import Run
from rankingcnn.stages.planning import BACKBONE_FOLDER, BASE_FOLDER, BasePlan, mean_image, ranker_solver
from rankingcnn.stages.prepare import Prepared
from rankingcnn.stages.training import claim, keep_untrained, parameter_shapes, train
from rankingcnn.voting import net_scores

log = logging.getLogger(__name__)

LEVI_HASSNER_NAMES = {"conv1": "C1", "conv2": "C3", "conv3": "C5", "fc6": "F7", "fc7": "F8"}
GIVEN = "given by the user"
SIGNIFICANCE = 0.05


def pretrain(run: Run, data: Prepared, thresholds: int) -> JobRecord:
    """`thresholds` is how many will follow, for the estimate of the time."""
    if run.settings.base:
        return _adopt_caffemodel(run, run.settings.base)
    if run.recipe.backbone and not data.summary.pretrain:
        return _adopt_backbone(run, run.recipe.backbone, BASE_FOLDER)
    backbone = _adopt_backbone(run, run.recipe.backbone, BACKBONE_FOLDER).sha256 if run.recipe.backbone else None
    plan, shortened = BasePlan(run, data, backbone), run.settings.base_iterations is not None
    nets = 0 if shortened else thresholds if run.recipe.head == "separate" else 1
    (record,) = train(
        run, claim(run, [plan.job]), plan.deploy, "the base net", (nets, ranker_solver(run, data).max_iter)
    )
    if not record.validation:
        record.validation = _validate(run, plan)
        write_document(plan.job.folder / RECORD_FILE, record)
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
    faces, mean = plan.store.faces("val"), mean_image(run, plan.store)
    with run.engine.scorer(plan.deploy, plan.job.folder) as scorer:
        scores = net_scores(scorer, WEIGHTS_FILE, faces, mean, run.recipe.crop_size, "centre")
    return chance_test(scores[:, 0].argmax(axis=1), np.array(list(map(plan.head.label, plan.store.ages["val"]))))


def _adopt_backbone(run: Run, name: str, folder: Path) -> JobRecord:
    def convert(shapes: Shapes) -> Weights:
        return convert_backbone(fetch_backbone(name), run.recipe.deploy(), shapes, run.recipe.deviations)

    is_file = name.endswith(".safetensors") and Path(name).is_file()
    origin = f"converted from {Path(name).name if is_file else name}"
    log.info("The trunk is %s.", origin)
    own_scale = "" if run.recipe.deviations == IMAGENET_DEVIATIONS else f" {run.recipe.deviations}"
    return _adopt(run, folder, (sha256(Path(name)) if is_file else name) + own_scale, origin, convert)


def _adopt_caffemodel(run: Run, source: Path) -> JobRecord:
    def rename(shapes: Shapes) -> Weights:
        weights = read_weights(source)
        weights |= {ours: weights[name] for name, ours in LEVI_HASSNER_NAMES.items() if name in weights.keys() - shapes}
        try:
            return fit_weights(weights, shapes, source)
        except InputError as misfit:
            hint = " Levi and Hassner's net fits RECIPE=released." if "conv3" in weights else ""
            raise InputError(f"{misfit}{hint}") from None

    record = finished_record(run.folder / BASE_FOLDER)
    if record and record.engine == GIVEN and "base" not in run.told and not source.exists():
        return record
    if not source.is_file():
        raise InputError(f"There is no caffemodel at {source}.")
    log.info("The base net is %s.", source)
    return _adopt(run, BASE_FOLDER, sha256(source), GIVEN, rename)


def _adopt(run: Run, place: Path, source: str, origin: str, trunk: Callable[[Shapes], Weights]) -> JobRecord:
    """Keep a trunk that was trained elsewhere, under this net's layer names."""
    deploy = run.recipe.deploy()

    def weights() -> Weights:
        shapes = parameter_shapes(run, deploy)
        del shapes[head_of(deploy).name]
        return trunk(shapes)

    return keep_untrained(run, place, fingerprint(source, deploy.SerializeToString()), origin, weights)
