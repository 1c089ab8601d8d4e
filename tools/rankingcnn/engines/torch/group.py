"""Jobs that train in step. They share batches and nothing else: each is the net that it would be alone."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from rankingcnn.engines.torch.device import Device
from rankingcnn.engines.torch.net import Net, Values
from rankingcnn.engines.torch.phase import Phase
from rankingcnn.engines.torch.replay import Lanes, Replay
from rankingcnn.engines.torch.solver import Solver
from rankingcnn.formats.schema import TEST, TRAIN
from rankingcnn.formats.weights import (
    Floats,
    Weights,
    fit_weights,
    read_state,
    read_weights,
    write_state,
    write_weights,
)
from rankingcnn.jobs import Job


@dataclass(frozen=True)
class Member:
    job: Job
    weights: list[Tensor]
    history: list[Tensor]


class Group:
    def __init__(self, jobs: Sequence[Job], iteration: int, device: Device, dtype: torch.dtype) -> None:
        self.iteration, self._device = iteration, device
        self._train = Phase(jobs, TRAIN, device, dtype)
        self._test = Phase(jobs, TEST, device, dtype) if jobs[0].solver.test_interval else None
        self._net = self._train.net
        self._solver = Solver(jobs[0].solver, self._net.parameters)
        initial = None if iteration else self._initial_weights(jobs[0])
        self.members = [self._member(job, initial) for job in jobs]
        self._lanes = Lanes(device, len(jobs))
        if device.is_gpu:
            spare = device.free_bytes() - self._lanes.count * working_bytes(self._net, self._train.images.batch_size)
            if self._train.images.stored_bytes < 0.8 * spare and not jobs[0].augment:
                self._train.images.keep_on_device()
        self._batches = self._train.batches(iteration * jobs[0].solver.iter_size)
        self._share, self._loss, self._update = self._train.share, self._total_loss, self._solver.update
        if device.compiles:
            self._share = torch.compile(self._share, dynamic=False)
            self._loss = torch.compile(self._loss, dynamic=False)
            self._update = torch.compile(self._update, dynamic=False)
        self._replay = Replay(self._step_all) if device.is_gpu else None

    def step(self) -> Tensor:
        """One iteration of every member. Returns their losses."""
        rate, drawn = self._solver.rate(self.iteration), list(islice(self._batches, self._solver.settings.iter_size))
        self.iteration += 1
        return self._replay(rate, drawn) if self._replay else self._step_all(rate, drawn)

    @torch.no_grad()
    def test(self) -> list[dict[str, float]]:
        """Each member's loss and accuracy over test_iter validation batches. Like Caffe's, the cursor never rewinds."""
        phase, settings = self._test, self._solver.settings
        assert phase is not None
        outputs = {
            name: value
            for name, value in phase.net.blobs.items()
            if name not in phase.net.inputs and not phase.net.shapes[value]
        }
        earlier, batches = (
            self.iteration // settings.test_interval - (not settings.test_initialization),
            settings.test_iter[0],
        )
        sums = torch.zeros(len(self.members), len(outputs), device=self._device.where)
        for drawn in islice(phase.batches(earlier * batches), batches):
            shared, labels = phase.share([tensor.to(self._device.where) for tensor in drawn])
            for member, own, row in zip(self.members, labels, sums, strict=True):
                row += torch.stack(phase.net.run({**shared, phase.label: own}, member.weights, list(outputs.values())))
        return [dict(zip(outputs, row, strict=True)) for row in (sums / batches).tolist()]

    def snapshot(self) -> None:
        """In Caffe's own files, so that either engine can continue."""
        for member in self.members:
            job = member.job
            if self.iteration < job.iterations:
                lr_step = self._solver.lr_step(self.iteration - 1)
                write_state(
                    job.snapshot(self.iteration, ".solverstate"), self.iteration, _arrays(member.history), lr_step
                )
            write_weights(job.snapshot(self.iteration), self._net.by_layer(_arrays(member.weights)))
            job.prune_snapshots(keep=1)

    def _step_all(self, rate: float | Tensor, drawn: list[list[Tensor]]) -> Tensor:
        batches = [self._share(tensors) for tensors in drawn]
        return torch.stack(self._lanes.map(lambda index: self._step_one(index, batches, rate)))

    def _step_one(self, index: int, batches: list[tuple[Values, Tensor]], rate: float | Tensor) -> Tensor:
        member, losses, total = self.members[index], [], list[Tensor]()
        learning = self._solver.learning
        for shared, labels in batches:
            leaves = [weight.detach().requires_grad_(n in learning) for n, weight in enumerate(member.weights)]
            loss = self._loss(shared, labels[index].clone(), leaves)
            gradients = torch.autograd.grad(loss, [leaves[n] for n in learning], materialize_grads=True)
            total = [a + b for a, b in zip(total, gradients, strict=True)] if total else list(gradients)
            losses.append(loss.detach())
        self._update(member.weights, total, member.history, rate)
        return torch.stack(losses).mean() if len(losses) > 1 else losses[0]

    def _total_loss(self, shared: Values, labels: Tensor, weights: list[Tensor]) -> Tensor:
        return torch.stack(self._net.run({**shared, self._train.label: labels}, weights, self._net.losses)).sum()

    def _initial_weights(self, job: Job) -> Weights:
        """Cloned where the names agree, as in Caffe, and else drawn from the seed and the layer's name."""
        weights: Weights = {}
        if job.start:
            source, shapes = read_weights(job.folder / job.start), self._net.parameter_shapes()
            weights = fit_weights(
                source, {name: shapes[name] for name in shapes if name in source}, job.folder / job.start
            )
        for name, parameters in self._net.by_layer(self._net.parameters).items():
            if name not in weights:
                rng = np.random.default_rng([max(job.solver.random_seed, 0), zlib.crc32(name.encode())])
                weights[name] = [parameter.draw(rng) for parameter in parameters]
        return weights

    def _member(self, job: Job, initial: Weights | None) -> Member:
        if initial is not None:
            weights = self._net.tensors(initial)
            return Member(job, weights, [torch.zeros_like(weight) for weight in weights * self._solver.histories])
        path = job.snapshot(self.iteration)
        weights = self._net.tensors(fit_weights(read_weights(path), self._net.parameter_shapes(), path))
        _, history = read_state(job.snapshot(self.iteration, ".solverstate"))
        return Member(job, weights, list(map(self._net.tensor, history)))


def working_bytes(net: Net, batch_size: int) -> int:
    """Memory for one step of one member: its blobs and their gradients, and those of its parameters."""
    return 4 * (2 * batch_size * net.numbers_per_image + 3 * net.parameter_count)


def _arrays(tensors: Sequence[Tensor]) -> list[Floats]:
    return [tensor.cpu().numpy() for tensor in tensors]
