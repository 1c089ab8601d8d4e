"""Messages, progress bars and questions on standard error, and results on standard output."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from rankingcnn.watcher import Watcher, spell_duration

LINE_SECONDS = 60  # between progress lines, where the output is a file


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # sys.stderr is looked up each time, because a progress bar replaces it while it runs.
        print(self.format(record), file=sys.stderr, flush=True)


def show_messages() -> None:
    for package in ("rankingcnn", "agefaces"):
        logging.getLogger(package).handlers = [_Handler()]
        logging.getLogger(package).setLevel(logging.INFO)


def show(text: str) -> None:
    """A command's result, on standard output. A file's name comes out as the bytes that it was."""
    click.echo(text.encode(errors="surrogateescape"), nl=False)


class Terminal(Watcher):
    def __init__(self, yes: bool = False) -> None:
        self._yes = yes

    @contextmanager
    def task(self, description: str, total: int, done: int = 0) -> Iterator[Callable[[float], None]]:
        if not sys.stderr.isatty():
            yield _Lines(description, total, done).advance
            return
        from rich import console, progress

        columns = (
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(elapsed_when_finished=True),
        )
        screen = console.Console(stderr=True)
        with progress.Progress(*columns, console=screen, speed_estimate_period=600, redirect_stdout=False) as bar:
            task = bar.add_task(description, total=total, completed=done)
            yield lambda steps: bar.advance(task, steps)
            bar.update(task, completed=total)

    def confirm(self, question: str) -> bool:
        return self._yes or self.consent(question)

    def consent(self, question: str) -> bool:
        return sys.stdin.isatty() and click.confirm(question, err=True)


class _Lines:
    def __init__(self, description: str, total: int, done: int) -> None:
        self._description, self._total, self._done_before, self._steps = description, total, done, 0.0
        self._started = self._shown = time.monotonic()

    def advance(self, steps: float) -> None:
        self._steps += steps
        now, done = time.monotonic(), self._done_before + self._steps
        if self._steps > 0 and now - self._shown >= LINE_SECONDS:
            self._shown = now
            left = spell_duration((now - self._started) / self._steps * (self._total - done))
            click.echo(f"{self._description}: {done / self._total:.0%}, about {left} left.", err=True)
