"""The command line. Only this package prints."""

import atexit
import gc
import signal
import sys
from typing import Any

import click

from rankingcnn.cli import bench, borderline, data, jobs, machine, predict, steps, studies
from rankingcnn.cli.terminal import show_messages
from rankingcnn.errors import InputError, RunError


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (KeyboardInterrupt, click.Abort) as interruption:
            logs = "".join(f"\nThe log is {path}" for path in interruption.args[:2])
            status, message = 130, f"\nInterrupted. The same command continues from here.{logs}"
        except InputError as error:
            status, message = 2, f"Error: {error}"
        except BrokenPipeError:
            raise  # click ends quietly, as after `| head`
        except (RunError, OSError) as error:
            status, message = 1, f"Error: {error}"
        click.echo(message, err=True)
        sys.exit(status)


@click.group(
    cls=_Commands,
    commands=[
        *steps.COMMANDS,
        *studies.COMMANDS,
        *borderline.COMMANDS,
        *predict.COMMANDS,
        *data.COMMANDS,
        *jobs.COMMANDS,
        *machine.COMMANDS,
        bench.bench_command,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="rankingcnn")
def main() -> None:
    """Facial age estimation with Ranking-CNN.

    A run remembers its options, and each step runs any earlier one that is missing.
    """
    show_messages()
    atexit.register(gc.freeze)  # spares the last collections, which only free what the system is about to
    # A scheduler's TERM gets a snapshot too. INT is set as well, as a shell's `&` leaves it ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    # Slurm's warning before a time limit is for submitit, which then interrupts us in good order.
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
