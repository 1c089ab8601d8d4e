"""Taking jobs from where they stopped to their accepted results, in a run's own process or in a worker."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing

from rankingcnn.engines.interface import Engine
from rankingcnn.formats.weights import Shapes
from rankingcnn.jobs import Job


def resume(engine: Engine, jobs: Iterable[Job], shapes: Shapes) -> dict[Job, int]:
    """Where each unfinished job goes on. One that had reached its end is accepted now."""
    reached = {job: job.resume_point(shapes) for job in jobs}
    for job in [job for job, iteration in reached.items() if iteration == job.iterations]:
        job.finish(shapes, _trained_by(engine))
        del reached[job]
    return reached


def finish(engine: Engine, reached: Mapping[Job, int], shapes: Shapes, advance: Callable[[int], None]) -> None:
    with closing(engine.train(reached, advance)) as ended:
        for job in ended:
            job.finish(shapes, _trained_by(engine))


def _trained_by(engine: Engine) -> str:
    return f"{engine.description}, in {engine.precision}"
