"""Caffe locks each LMDB through a file beside it, which a read-only or network file system does not allow."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from rankingcnn.formats.prototxt import to_text
from rankingcnn.formats.schema import NetParameter, SolverParameter
from rankingcnn.jobs import SOLVER_FILE, Job
from rankingcnn.solvers import NET_FILE

LINKS = ".links"


@contextmanager
def private_lmdbs(job: Job, on_local_disk: bool) -> Iterator[None]:
    """Put copies of the job's prototxts into its folder `LINKS`, where each LMDB is a link with a lock of its own.

    That folder is itself a link to this machine's disk, unless Caffe runs in a container, which would not see it.
    """
    place = job.folder / LINKS
    _remove(place)
    with ExitStack() as stack:
        stack.callback(_remove, place)
        if on_local_disk:
            place.symlink_to(stack.enter_context(TemporaryDirectory(prefix="rankingcnn-locks-")))
        else:
            place.mkdir()
        net, solver = NetParameter(name=job.net.name, layer=job.net.layer), SolverParameter()
        for number, layer in enumerate(layer for layer in net.layer if layer.type == "Data"):
            (place / str(number)).mkdir()
            (place / str(number) / "data.mdb").symlink_to((job.folder / layer.data_param.source / "data.mdb").resolve())
            layer.data_param.source = f"{LINKS}/{number}"
        solver.CopyFrom(job.solver)
        solver.net = f"{LINKS}/{NET_FILE}"
        for name, message in ((NET_FILE, net), (SOLVER_FILE, solver)):
            (place / name).write_text(to_text(message), encoding="utf-8")
        yield


def _remove(place: Path) -> None:
    if place.is_symlink():
        place.unlink()
    shutil.rmtree(place, ignore_errors=True)
