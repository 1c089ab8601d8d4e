"""A recipe with members: each is a run of its own inside this one, on the same split."""

import logging
from collections.abc import Iterator
from dataclasses import replace

from rankingcnn.errors import InputError
from rankingcnn.locks import RUN_FILE, locked
from rankingcnn.run import Run
from rankingcnn.stages.planning import MEMBERS_FOLDER
from rankingcnn.stages.prepare import Prepared, prepare

log = logging.getLogger(__name__)


def member_runs(run: Run, data: Prepared) -> Iterator[tuple[Run, Prepared]]:
    """Each member's run in turn, with its data prepared. It is locked until the next is asked for."""
    for number, (source, recipe) in enumerate(run.recipe.members.items(), 1):
        folder = run.folder / MEMBERS_FOLDER / recipe.name
        settings = run.settings.model_copy(update={"recipe": source, "out": folder.resolve() / "model"})
        log.info("Member %d of %d: %s.", number, len(run.recipe.members), recipe.name)
        with locked(folder, RUN_FILE):
            member = replace(run, folder=folder, settings=settings, recipe=recipe, model=None)
            own = prepare(member)
            if list(own.store.rows()) != list(data.store.rows()):  # it might have learned from our test images
                raise InputError(f"{folder} was prepared from other data than {run.folder}. Give the data again.")
            run.save()
            yield member, own
