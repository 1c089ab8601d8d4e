"""The rankers: a clone of the base net for each threshold, gathered into a model folder."""

import hashlib
import logging
import shutil
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from rankingcnn.errors import InputError
from rankingcnn.files import building, require_space, sha256, unused_name, write_document
from rankingcnn.formats.prototxt import to_text
from rankingcnn.formats.weights import fit_weights, read_weights
from rankingcnn.jobs import WEIGHTS_FILE, Job, JobRecord, claim_folders, finished_record
from rankingcnn.model import CARD_FILE, DEPLOY_FILE, MEAN_FILE, Model, ModelCard, Preprocessing, ranker_file, read_card
from rankingcnn.nets import deploy_net, head_of
from rankingcnn.run import Run
from rankingcnn.stages.planning import BASE_FOLDER, label_thresholds, ranker_jobs
from rankingcnn.stages.prepare import Prepared
from rankingcnn.stages.pretrain import pretrain
from rankingcnn.stages.results import shelve_other_results
from rankingcnn.stages.training import parameter_shapes, train, weight_bytes

log = logging.getLogger(__name__)


def finetune(run: Run, data: Prepared) -> Model:
    out = run.out
    _check_destination(run, out)
    thresholds = label_thresholds(run, data)
    base = pretrain(run, data, len(thresholds))
    jobs = ranker_jobs(run, data, thresholds, base.sha256)
    claim_folders(run.folder, [(job.folder, job.fingerprint) for job in jobs])
    records = {job: finished_record(job.folder) for job in jobs}
    pending = [job for job in jobs if records[job] is None]
    log.info(
        "%d of the %d rankers for ages %d-%d are finished.", len(jobs) - len(pending), len(jobs), *data.summary.ages
    )
    if pending:
        _train(run, pending, out, len(jobs))
        records |= {job: finished_record(job.folder) for job in pending}

    deploy = to_text(deploy_net(run.recipe.net, run.recipe.crop_size)).encode()
    card = _card(run, data, deploy, base, dict(zip(thresholds, filter(None, records.values()), strict=True)))
    # A step that is run from another folder finds the model where it was put.
    places = [out] if run.settings.out or not run.model else [out, run.model]
    run.model = next((place for place in places if _holds(place, card)), None)
    if run.model is None:
        files = {ranker_file(k): job.folder / WEIGHTS_FILE for k, job in zip(thresholds, jobs, strict=True)}
        _publish(out, card, deploy, files | {MEAN_FILE: data.store.folder / MEAN_FILE})
        run.model = out
    shelve_other_results(run.folder, card.identity)
    run.save()
    log.info("The model is in %s.", run.model)
    return Model(run.model)


def _train(run: Run, jobs: Sequence[Job], out: Path, rankers: int) -> None:
    deploy = deploy_net(run.recipe.net, run.recipe.crop_size)
    shapes, base = parameter_shapes(run, deploy), run.folder / BASE_FOLDER / WEIGHTS_FILE
    # Weights are copied where name and shape agree, so this proves that every layer but the head will be.
    fit_weights(read_weights(base), {name: shapes[name] for name in shapes if name != head_of(deploy).name}, base)
    require_space(out, weight_bytes(shapes) * (rankers + len(jobs)), "the rankers and their model folder")
    train(run, jobs, shapes, f"{len(jobs)} ranker(s)")


def _card(run: Run, data: Prepared, deploy: bytes, base: JobRecord, rankers: dict[int, JobRecord]) -> ModelCard:
    summary, sizes = data.summary, run.recipe.model_dump(include={"image_size", "crop_size", "test_crops"})
    return ModelCard(
        ages=summary.ages,
        thresholds=list(rankers),
        preprocessing=Preprocessing(framing=summary.framing, detector=summary.detector, **sizes),
        sha256={
            DEPLOY_FILE: hashlib.sha256(deploy).hexdigest(),
            MEAN_FILE: sha256(data.store.folder / MEAN_FILE),
            **{ranker_file(k): str(record.sha256) for k, record in rankers.items()},
        },
        recipe=run.recipe.name,
        seed=run.settings.seed,
        engine="; ".join(sorted({str(record.engine) for record in rankers.values()})),
        versions={name: version(name) for name in ("rankingcnn", "numpy", "pillow")},
        training={
            "base": base.model_dump(exclude={"fingerprint"}),
            "ranker_iterations": next(iter(rankers.values())).iterations,
            "batch_size": run.recipe.batch_size,
        },
        data=summary.main.model_dump() | {"pretrain": summary.pretrain and summary.pretrain.model_dump()},
    )


def _check_destination(run: Run, out: Path) -> None:
    if run.folder.resolve().is_relative_to(out):
        raise InputError(f"The model needs a folder of its own, and {out} holds the run. Give another --out.")
    if out.is_file() or (out.is_dir() and any(out.iterdir()) and not (out / CARD_FILE).exists()):
        raise InputError(f"{out} exists and is not a model folder. Give another --out.")


def _holds(folder: Path, card: ModelCard) -> bool:
    with suppress(InputError, OSError):
        same = read_card(folder).identity == card.identity
        return same and all(sha256(folder / name) == digest for name, digest in card.sha256.items())
    return False


def _publish(out: Path, card: ModelCard, deploy: bytes, files: dict[str, Path]) -> None:
    require_space(out, sum(path.stat().st_size for path in files.values()), "the model folder")
    with building(out) as partial:
        for name, path in files.items():
            shutil.copyfile(path, partial / name)
        (partial / DEPLOY_FILE).write_bytes(deploy)
        write_document(partial / CARD_FILE, card)
        if (out / CARD_FILE).exists():
            kept = out.rename(unused_name(out.with_name(f"{out.name}-earlier")))
            log.warning("%s held another model, which moved to %s.", out, kept)
