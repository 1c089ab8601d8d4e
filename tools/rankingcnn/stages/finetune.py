"""The rankers: clones of the base net, gathered into a model folder and calibrated."""

import logging
from collections.abc import Iterable
from importlib.metadata import version

import numpy as np

from rankingcnn.calibration import FEWEST_IMAGES, calibrate
from rankingcnn.digests import fingerprint
from rankingcnn.errors import InputError
from rankingcnn.files import require_space
from rankingcnn.formats.schema import Message
from rankingcnn.formats.weights import Weights, read_weights
from rankingcnn.heads import Thresholds
from rankingcnn.jobs import WEIGHTS_FILE, Job, JobRecord
from rankingcnn.joining import joined_net, joined_weights
from rankingcnn.model import NET_FILE, DataFacts, Model, ModelCard, Preprocessing, TrainingFacts, ranker_file
from rankingcnn.publishing import Contents, check_destination, holds, publish, update_card
from rankingcnn.run import Run
from rankingcnn.stages.guided import guided_jobs
from rankingcnn.stages.members import member_runs
from rankingcnn.stages.planning import (
    BASE_FOLDER,
    SINGLE_FOLDER,
    Clones,
    label_thresholds,
    mean_image,
    ranker_solver,
    single_head,
)
from rankingcnn.stages.prepare import Prepared
from rankingcnn.stages.pretrain import pretrain
from rankingcnn.stages.results import shelve_other_results
from rankingcnn.stages.training import claim, keep_untrained, train
from rankingcnn.stages.validation import validation_estimates

log = logging.getLogger(__name__)


def finetune(run: Run, data: Prepared) -> Model:
    out = run.out
    if run.folder.resolve().is_relative_to(out):
        raise InputError(f"The model needs a folder of its own, and {out} holds the run. Give another --out.")
    check_destination(out)
    if run.settings.guided and run.recipe.head != "separate":
        raise InputError(f"--guided shares time among separate rankers, and the {run.recipe.name} recipe has one net.")
    thresholds = label_thresholds(run, data)
    contents, engine, training = (_joined if run.recipe.members else _trained)(run, data, thresholds)
    card = _card(run, data, thresholds, contents, engine, training)
    # A step that is run from another folder finds the model where it was put.
    places = [out] if run.settings.out or not run.model else [out, run.model]
    run.model = next((place for place in places if holds(place, card)), None) or publish(out, card, contents)
    shelve_other_results(run.folder, card.identity)
    run.save()
    model = _calibrated(run, data, Model(run.model, verified=True))
    log.info("The model is in %s.", run.model)
    return model


def _trained(run: Run, data: Prepared, thresholds: list[int]) -> tuple[Contents, str, TrainingFacts]:
    base = pretrain(run, data, len(thresholds))
    head, clones = single_head(run, thresholds), Clones(run, data, base.sha256)
    deploy, solver = run.recipe.deploy(head), ranker_solver(run, data)
    if head:
        jobs = {NET_FILE: clones.single(head, solver, SINGLE_FOLDER, f"the {run.recipe.name} net")}
    elif run.settings.guided:
        jobs = dict(zip(map(ranker_file, thresholds), guided_jobs(run, data, thresholds, clones), strict=True))
    else:
        jobs = {ranker_file(k): clones.ranker(k, solver) for k in thresholds}
    records = _train(run, data, list(jobs.values()), deploy)
    nets = {
        name: (job.folder / WEIGHTS_FILE, str(r.sha256)) for (name, job), r in zip(jobs.items(), records, strict=True)
    }
    facts = {
        "base": base.model_dump(exclude={"fingerprint"}),
        "ranker_iterations": solver.max_iter,
        "batch_size": run.recipe.batch_size,
        "guided": run.settings.guided,
    }
    contents = Contents(deploy, mean_image(run, data.store), nets)
    return contents, _listed(record.engine for record in records), TrainingFacts.model_validate(facts)


def _joined(run: Run, data: Prepared, thresholds: list[int]) -> tuple[Contents, str, TrainingFacts]:
    head = Thresholds(thresholds)
    deploy = joined_net(run.recipe, head)  # first, so that a net that is too large is refused before any training
    models = {member.recipe.name: finetune(member, own) for member, own in member_runs(run, data)}
    cards = [model.card for model in models.values()]

    def weights() -> Weights:
        return joined_weights(run.recipe, head, {name: read_weights(m.folder / NET_FILE) for name, m in models.items()})

    identity = fingerprint(deploy.SerializeToString(), run.recipe.mean, [card.identity for card in cards])
    record = keep_untrained(run, SINGLE_FOLDER, identity, "joined from the members", weights)
    nets = {NET_FILE: (run.folder / SINGLE_FOLDER / WEIGHTS_FILE, str(record.sha256))}
    bases = [card.training.base for card in cards if card.training.base]
    facts = {
        "base": {"engine": _listed(base.engine for base in bases), "iterations": sum(b.iterations for b in bases)},
        "ranker_iterations": sum(card.training.ranker_iterations for card in cards),
        "members": {card.recipe: card.training for card in cards},
    }
    contents = Contents(deploy, mean_image(run, data.store), nets)
    return contents, _listed(card.engine for card in cards), TrainingFacts.model_validate(facts)


def _listed(names: Iterable[str | None]) -> str:
    return "; ".join(sorted(set(map(str, names))))


def _train(run: Run, data: Prepared, jobs: list[Job], deploy: Message) -> list[JobRecord]:
    claimed = claim(run, jobs)
    pending = [job for job in jobs if claimed[job] is None]
    done = len(jobs) - len(pending)
    if run.recipe.head == "separate":
        log.info("%d of the %d rankers for ages %d-%d are finished.", done, len(jobs), *data.summary.ages)
    if pending:
        size = (run.folder / BASE_FOLDER / WEIGHTS_FILE).stat().st_size
        require_space(run.out, size * (len(jobs) + len(pending)), "the rankers and their model folder")
    return train(run, claimed, deploy, f"{len(pending)} ranker(s)" if run.recipe.head == "separate" else jobs[0].title)


def _card(
    run: Run, data: Prepared, thresholds: list[int], contents: Contents, engine: str, training: TrainingFacts
) -> ModelCard:
    summary, sizes = data.summary, run.recipe.model_dump(include={"image_size", "crop_size", "test_crops"})
    return ModelCard(
        ages=summary.ages,
        head=run.recipe.head,
        thresholds=thresholds,
        classes=[] if thresholds else run.recipe.groups,
        preprocessing=Preprocessing(framing=summary.framing, detector=summary.detector, **sizes),
        sha256=contents.sha256,
        recipe=run.recipe.name,
        seed=run.settings.seed,
        engine=engine,
        versions={name: version(name) for name in ("rankingcnn", "numpy", "pillow")},
        training=training,
        data=DataFacts.model_validate(
            summary.main.model_dump() | {"pretrain": summary.pretrain and summary.pretrain.model_dump()}
        ),
    )


def _calibrated(run: Run, data: Prepared, model: Model) -> Model:
    ages = np.array(data.store.ages["val"], float)
    if len(ages) < FEWEST_IMAGES:
        log.warning("The model gives no intervals: they need %d validation images, not %d.", FEWEST_IMAGES, len(ages))
    elif model.card.calibration is None:
        model.card.calibration = calibrate(validation_estimates(run, data, model).ages, ages, model.card.ages)
        update_card(model.folder, model.card)
    return model
