"""The commands that set up and examine this machine."""

import sys

import click

from rankingcnn.errors import InputError, RunError


@click.command("setup")
@click.option("--torch", is_flag=True, help="Install the torch engine, not Caffe.")
def setup_command(torch: bool) -> None:
    """Install Caffe now. Otherwise that happens on first need."""
    from rankingcnn.engines import has_gpu_driver, has_torch
    from rankingcnn.engines.caffe import CaffeEngine
    from rankingcnn.engines.torch_setup import install_torch

    if torch:
        if not has_torch():
            install_torch(with_cuda=has_gpu_driver())
        click.echo("The torch engine is installed.", err=True)
        return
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
