"""Training jobs from their folders alone, in a process that the run has started or submitted."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from rankingcnn.augmentation import Augmentation
from rankingcnn.dispatch.tasks import Task
from rankingcnn.documents import read_document, read_text, write_document
from rankingcnn.engines import choose_engine
from rankingcnn.engines.finishing import finish, resume
from rankingcnn.formats.prototxt import parse_net, parse_solver
from rankingcnn.formats.weights import Shapes
from rankingcnn.jobs import SOLVER_FILE, Job, finished_record
from rankingcnn.run import Run
from rankingcnn.solvers import NET_FILE

ORDER_FILE = "order.json"


class Order(BaseModel):
    """What a job's prototxts do not say."""

    title: str
    start: str | None
    fingerprint: str
    augment: Augmentation | None
    shapes: Shapes
    engine: str
    preferred: str
    precision: str


def task_for(run: Run, jobs: Sequence[Job], shapes: Shapes, gpu: str) -> Task:
    engine = {"engine": run.settings.engine, "preferred": run.recipe.engine, "precision": run.precision}
    for job in jobs:
        own = {name: getattr(job, name) for name in ("title", "start", "fingerprint", "augment")}
        write_document(job.folder / ORDER_FILE, Order.model_validate({**own, **engine, "shapes": shapes}))
    folders = (str(folder.resolve()) for folder in (run.folder, *(job.folder for job in jobs)))
    return Task(("work", gpu, *folders), jobs[0].folder.resolve(), jobs[0].fingerprint)


def work(gpu: str, run_folder: Path, folders: Sequence[Path]) -> None:
    jobs = []
    for folder in folders:
        order = read_document(folder / ORDER_FILE, Order)
        net = parse_net(read_text(folder / NET_FILE), folder / NET_FILE)
        solver = parse_solver(read_text(folder / SOLVER_FILE), folder / SOLVER_FILE)
        if finished_record(folder) is None:  # a task may be requeued just as it ends
            jobs.append(
                Job(run_folder, folder, order.title, net, solver, order.start, order.fingerprint, order.augment)
            )
    engine = choose_engine(order.engine, gpu, order.preferred, order.precision)
    if reached := resume(engine, jobs, order.shapes):
        finish(engine, reached, order.shapes, lambda steps: None)
