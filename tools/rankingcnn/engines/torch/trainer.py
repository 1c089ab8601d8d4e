"""Sorting jobs into groups, and taking a group through its schedule: logs, tests, snapshots and Ctrl-C."""

import math
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

from rankingcnn.engines.torch.group import Group
from rankingcnn.formats.logs import loss_line
from rankingcnn.formats.schema import NetParameter
from rankingcnn.jobs import Job


def form_groups(jobs: Mapping[Job, int], largest: int) -> list[list[Job]]:
    """Groups of about equal size, of jobs at the same iteration that differ only in their labels."""
    alike: dict[object, list[Job]] = {}
    for job, iteration in jobs.items():
        net = NetParameter(layer=job.net.layer)
        for layer in [layer for layer in net.layer if layer.type == "Data"]:
            if layer.HasField("transform_param"):
                continue
            layer.data_param.source = ""  # only labels come without a transformation
        key = (
            iteration,
            job.folder.parent,
            job.start,
            job.augment,
            net.SerializeToString(),
            job.solver.SerializeToString(),
        )
        alike.setdefault(key, []).append(job)
    groups = []
    for members in alike.values():
        size = math.ceil(len(members) / math.ceil(len(members) / largest))
        groups += [members[start : start + size] for start in range(0, len(members), size)]
    return groups


def run_schedule(group: Group, heading: str, advance: Callable[[int], None]) -> None:
    jobs = [member.job for member in group.members]
    solver = jobs[0].solver
    recent: deque[Tensor] = deque(maxlen=solver.average_loss)
    shown_at, shown = time.perf_counter(), group.iteration
    for job in jobs:
        _log(job, f"{heading}, from iteration {group.iteration}, in a group of {len(jobs)}\n")
    with _deferred_interruption() as interrupted:
        if solver.test_interval and solver.test_initialization and not group.iteration:
            _test(group)
        while group.iteration < solver.max_iter:
            iteration = group.iteration
            recent.append(group.step())
            last = group.iteration == solver.max_iter
            if last or _is_due(iteration, solver.display):
                losses = torch.stack(list(recent)).mean(0).tolist()
                pace = (group.iteration - shown) / (time.perf_counter() - shown_at)
                shown_at, shown = time.perf_counter(), group.iteration
                for job, loss in zip(jobs, losses, strict=True):
                    _log(job, loss_line(iteration, pace, loss))
                    if not math.isfinite(loss):
                        raise job.divergence(iteration)
            advance(len(jobs))
            if _is_due(group.iteration, solver.test_interval):
                _test(group)
            stopping = interrupted.is_set()
            if last or stopping or _is_due(group.iteration, solver.snapshot):
                group.snapshot()
            if interrupted.is_set() and (stopping or last):
                raise KeyboardInterrupt(*(job.log for job in jobs))


def _is_due(iteration: int, interval: int) -> bool:
    return interval > 0 and iteration % interval == 0


def _test(group: Group) -> None:
    for member, outputs in zip(group.members, group.test(), strict=True):
        lines = (f"    Test net output #{n}: {name} = {value:g}\n" for n, (name, value) in enumerate(outputs.items()))
        _log(member.job, f"Iteration {group.iteration}, Testing net (#0)\n{''.join(lines)}")


def _log(job: Job, text: str) -> None:
    with job.log.open("a") as log:
        log.write(text)


@contextmanager
def _deferred_interruption() -> Iterator[threading.Event]:
    """Ctrl-C waits for the end of the iteration, since half an update must not reach a snapshot. A second does not."""
    asked = threading.Event()

    def handle(*_: object) -> None:
        if asked.is_set():
            raise KeyboardInterrupt
        asked.set()

    stops = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    ours = [number for number in stops if signal.getsignal(number) is signal.default_int_handler]
    for number in ours:
        signal.signal(number, handle)
    try:
        yield asked
    finally:
        for number in ours:
            signal.signal(number, signal.default_int_handler)
