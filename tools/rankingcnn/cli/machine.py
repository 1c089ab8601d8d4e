"""The commands that set up and examine this machine."""

import sys

import click

from rankingcnn.errors import InputError, RunError


@click.command("setup")
def setup_command() -> None:
    """Install Caffe now. Otherwise that happens on first need."""
    from rankingcnn.engines.caffe import CaffeEngine

    engine = CaffeEngine("auto")
    click.echo(f"{engine.description} is ready: {engine.launcher.caffe}", err=True)


@click.command("doctor")
def doctor_command() -> None:
    """Say which engines, devices and versions work, by running each. Installs nothing."""
    from rankingcnn.diagnosis import CHECKS

    broken = False
    for name, check in CHECKS.items():
        try:
            finding = check()
        except (InputError, RunError) as error:
            finding, broken = f"does not work. {error}", True
        click.echo(f"{name}: {finding}")
    sys.exit(int(broken))


COMMANDS = (setup_command, doctor_command)
