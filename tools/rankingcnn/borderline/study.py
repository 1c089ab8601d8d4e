"""The whole study: the set, each system, the ensembles, the decision and the report."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from agefaces.tables import column_name, format_table
from rankingcnn.borderline import systems
from rankingcnn.borderline.exhibits import study_exhibits
from rankingcnn.borderline.findings import find
from rankingcnn.borderline.portraits import Portraits, choose_portraits
from rankingcnn.borderline.settings import FORMAT_VERSION, StudySettings, load_line_up
from rankingcnn.calibration import objection
from rankingcnn.documents import read_versioned, validating, write_document
from rankingcnn.ensemble_model import ENSEMBLE_FILE, save_ensemble
from rankingcnn.ensembles import ENSEMBLES, cross_validate
from rankingcnn.errors import InputError
from rankingcnn.files import write_whole
from rankingcnn.locks import STUDY_FILE, locked
from rankingcnn.model import Model
from rankingcnn.predictions import ALIASES, Predictions
from rankingcnn.publishing import check_destination
from rankingcnn.ranking import Reals
from rankingcnn.recipe import load_recipe
from rankingcnn.report import EXPORT_FOLDER, render
from rankingcnn.services import open_service
from rankingcnn.shelf import shelve
from rankingcnn.stages import results
from rankingcnn.watcher import Watcher

log = logging.getLogger(__name__)

VALIDATION_FILE, PROBABILITIES_FILE = "validation.csv", "probabilities.csv"


def run_study(
    folder: Path, options: Mapping[str, object], limits: tuple[int | None, float | None], watcher: Watcher
) -> dict[str, Any]:
    """`limits` are the uploads that the user agreed to, and their pace. Consent is never remembered."""
    with locked(folder, STUDY_FILE):
        path = folder / STUDY_FILE
        saved = read_versioned(path, StudySettings, FORMAT_VERSION).model_dump() if path.exists() else {}
        with validating("An option"):
            wishes = StudySettings.model_validate({**saved, **options})
        if reason := objection(wishes.borderline, wishes.span):
            raise InputError(f"The study cannot judge this borderline: {reason}. Give wider AGES.")
        check_destination(out := wishes.out or Path("weights", folder.resolve().name), ENSEMBLE_FILE)
        portraits = choose_portraits(folder, wishes, watcher)
        _check_coverage(portraits, wishes.borderline)
        table, models = _estimates(folder, wishes, portraits, limits, watcher)

        count = len(portraits.of("val"))
        validation, test = np.arange(count), np.arange(count, len(table.ages))
        stacked = _stacked(table, count, wishes.seed)
        findings, probabilities = find(stacked.only(validation), stacked.only(test), wishes)
        findings["set"] = portraits.census.model_dump()
        _write(folder, stacked.only(validation), stacked.only(test), probabilities, findings, portraits, models)
        if models:  # a service or a table cannot answer for new photos
            own = replace(table, methods={name: table.methods[name] for name in models})
            held_out = (stacked if len(models) == len(table.methods) else _stacked(own, count, wishes.seed)).methods
            method = save_ensemble(out, own, {name: held_out[name] for name in ENSEMBLES}, models, True, wishes.seed)
            log.info("The %s ensemble of %s is in %s.", method, ", ".join(models), out)
    log.info("The report is %s", folder / results.REPORT_FILE)
    return findings


def _check_coverage(portraits: Portraits, borderline: int) -> None:
    trained, validated = (np.array([record.age for record in portraits.of(split)]) for split in ("train", "val"))
    if reason := objection(borderline, (trained.min(initial=1000), trained.max(initial=0)), validated):
        raise InputError(f"The set of {len(portraits.records):,} photos cannot judge this borderline: {reason}.")


def _estimates(
    folder: Path, wishes: StudySettings, portraits: Portraits, limits: tuple[int | None, float | None], watcher: Watcher
) -> tuple[Predictions, dict[str, Model]]:
    """All that can be refused or needs an answer comes before the hours of training."""
    line_up = load_line_up(wishes.recipe or ("cpu" if wishes.data else "demo"))
    heads = {name: load_recipe(system.recipe).head for name, system in line_up.items()}
    if unfit := [system.base for system in line_up.values() if system.base and heads[system.base] == "separate"]:
        raise InputError(f"{unfit[0]} has a net for each threshold, so it cannot be another system's base.")
    finished = {name: Model(path) for name, path in wishes.models.items()}
    for name, model in finished.items():
        systems.check_unseen(name, model, portraits)
    imported = [systems.imported_systems(path, portraits.of(*systems.HELD_OUT)) for path in wishes.imports]
    services = {name: open_service(name) for name in wishes.services}
    _check_names([*line_up, *finished, *services, *(name for own in imported for name in own)])
    write_document(folder / STUDY_FILE, wishes)

    others: dict[str, Reals] = {name: values for own in imported for name, values in own.items()}
    for name, service in services.items():
        others |= systems.remote_system(name, service, folder, portraits, limits, watcher)
    models, columns = dict[str, Model](), {}
    for name, system in line_up.items():
        log.info("System %s.", name)
        place, base = folder / systems.SYSTEMS_FOLDER / name, models.get(system.base or "")
        models[name], columns[name] = systems.train_system(place, system, base, wishes, portraits, watcher)
    columns |= {name: systems.finished_system(model, wishes, portraits, watcher) for name, model in finished.items()}
    return portraits.table(*systems.HELD_OUT).adding(columns | others), models | finished


def _check_names(names: Sequence[str]) -> None:
    taken = {*ALIASES, *ENSEMBLES, "aws_middle"}
    for name in names:
        if (plain := column_name(name)) in taken or not plain:
            raise InputError(f"The name {name!r} is taken. Each system needs one of its own.")
        taken.add(plain)
    if not names:
        raise InputError("The study has no system.")


def _stacked(table: Predictions, validation_rows: int, seed: int) -> Predictions:
    """With the ensembles' columns. No test label shapes a validation estimate, since those choose the cut."""
    rows = np.arange(validation_rows)
    first, second = cross_validate(table.only(rows), True, seed), cross_validate(table, True, seed, rows)
    return table.adding({name: np.concatenate([first[name], second[name][validation_rows:]]) for name in ENSEMBLES})


def _write(
    folder: Path,
    validation: Predictions,
    test: Predictions,
    probabilities: Mapping[str, Reals],
    findings: Mapping[str, Any],
    portraits: Portraits,
    models: Mapping[str, Model],
) -> None:
    text = json.dumps(findings, indent=2) + "\n"
    if (earlier := folder / results.METRICS_FILE).exists() and earlier.read_bytes() != text.encode():
        own = (results.PREDICTIONS_FILE, results.REPORT_FILE, results.METRICS_FILE, EXPORT_FOLDER)
        shelve(folder, VALIDATION_FILE, PROBABILITIES_FILE, *own)
    validation.write(folder / VALIDATION_FILE)
    test.write(folder / results.PREDICTIONS_FILE)
    header = ["image", *(f"p_under_{findings['borderline']}_{name}" for name in probabilities)]
    rows = zip(test.images, *(values.tolist() for values in probabilities.values()), strict=True)
    write_whole(folder / PROBABILITIES_FILE, format_table(header, rows))
    exhibits = study_exhibits(findings, portraits, {name: model.card for name, model in models.items()})
    exhibits.export(folder)
    write_whole(folder / results.REPORT_FILE, render("borderline.html", findings=findings, exhibits=exhibits))
    write_whole(folder / results.METRICS_FILE, text)
