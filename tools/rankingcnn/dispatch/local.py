"""Tasks side by side on this machine."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

from agefaces.parallel import count_cores
from rankingcnn.dispatch.tasks import Task, interrupt

POLL_SECONDS = 0.5


def run_locally(tasks: Sequence[Task], watch: Callable[[], None]) -> None:
    """One that fails does not stop the others, whose work would be needed anyway."""
    with ExitStack() as stack:
        children = [stack.enter_context(closing(task.start(max(1, count_cores() // len(tasks))))) for task in tasks]
        try:
            while None in [child.process.poll() for child in children]:
                time.sleep(POLL_SECONDS)
                watch()
        except KeyboardInterrupt:
            interrupt(*children)
            raise
    for task, child in zip(tasks, children, strict=True):
        if child.process.returncode:
            raise task.failure()
