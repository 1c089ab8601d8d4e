"""Predicting with many caffemodels on the same crops."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rankingcnn.engines.interface import Scores
from rankingcnn.engines.torch.device import Device
from rankingcnn.engines.torch.net import Net, Values
from rankingcnn.formats.schema import TEST, Message, NetParameter
from rankingcnn.formats.weights import Floats, fit_weights, read_weights
from rankingcnn.nets import head_of
from rankingcnn.ranking import Rows

CACHE_BYTES = 1.4e9  # with a chunk of crops beside it, the process stays under 4 GB
MANY_CROPS = 400
NUMBERS_PER_BATCH = 2e8
# Each batch lays all the filters out anew. A deep net frees most of its blobs on the way, and so has room for more.
DEEP_NETS_BATCH, DEEP_NETS_NUMBERS = 16, 1e9
FEWEST_FOR_BFLOAT16 = 6  # for fewer crops, converting the weights costs more than it saves
# bfloat16's error in a score, as a share of the sum of the head's terms without their signs.
# docs/torch.md has the largest share that was measured.
ERROR_SHARE = 2**-4


class TorchScorer:
    def __init__(self, deploy: Message, folder: Path, device: Device) -> None:
        source, head = deploy.layer[0], head_of(deploy)
        inputs = {source.top[0]: tuple(source.input_param.shape[0].dim[1:])}
        self._net = Net(NetParameter(layer=deploy.layer[:-1]), TEST, inputs, device.where)
        self._wanted = [self._net.blobs[head.top[0]], self._net.blobs[head.bottom[0]]]
        self._head = [parameter.layer for parameter in self._net.parameters].index(head.name)
        self.shapes = self._net.parameter_shapes()
        self._folder = folder
        # A GPU is quick enough in float32, where no vote needs a second look.
        self._may_reduce = device.has_bfloat16 and not device.is_gpu and head.top[0] != head.bottom[0]
        numbers = self._net.numbers_per_image
        fewest = np.clip(DEEP_NETS_NUMBERS // numbers, 1, DEEP_NETS_BATCH)
        self._batch = int(np.clip(NUMBERS_PER_BATCH // numbers, fewest, 256))
        self._crops = torch.empty(0)
        self._shared: Values = {}  # for all the crops, in the usual precision
        self._cache: dict[str, list[Tensor]] = {}
        self._seen: set[str] = set()
        self._latest: tuple[str, list[Tensor]] = ("", [])

    @torch.no_grad()
    def hold(self, crops: Floats) -> None:
        self._shared = {}
        self._crops = torch.from_numpy(crops).to(self._net.device)
        dtype = self._precision(len(crops), exact=False)
        for start in range(0, len(crops), self._batch):
            for value, part in self._share(self._crops[start : start + self._batch], dtype).items():
                if not start:
                    self._shared[value] = part.new_empty(len(crops), *part.shape[1:])
                self._shared[value][start : start + self._batch] = part

    @torch.no_grad()
    def scores(self, weights: str, rows: Rows, exact: bool) -> Scores:
        head_sizes, dtype = self._load(weights)[self._head].abs().sum(0), self._precision(len(rows), exact)
        values, errors = [], []
        for scores, features in self._batches(weights, rows, dtype):
            values.append(scores.float())
            errors.append(features.flatten(1).float().abs() @ head_sizes)
        share = 0.0 if dtype == torch.float32 else ERROR_SHARE
        return Scores(torch.cat(values).cpu().numpy(), torch.cat(errors).cpu().numpy() * np.float32(share))

    @torch.no_grad()
    def features(self, weights: str, rows: Rows) -> Floats:
        batches = self._batches(weights, rows, torch.float32)
        return torch.cat([features.flatten(1) for _, features in batches]).cpu().numpy()

    def _batches(self, weights: str, rows: Rows, dtype: torch.dtype) -> Iterator[list[Tensor]]:
        # Heads stay in float32; converting the others once serves all batches.
        parameters = [tensor.to(dtype) if tensor.numel() > 1e6 else tensor for tensor in self._load(weights)]
        for batch in np.array_split(rows, -(-len(rows) // self._batch)):
            index = slice(batch[0], batch[-1] + 1) if (np.diff(batch) == 1).all() else torch.from_numpy(batch)
            if dtype == self._precision(len(self._crops), exact=False):
                shared = {value: tensor[index] for value, tensor in self._shared.items()}
            else:
                shared = self._share(self._crops[index], dtype)
            yield self._net.run(shared, parameters, self._wanted)

    def _precision(self, crops: int, exact: bool) -> torch.dtype:
        return torch.bfloat16 if self._may_reduce and not exact and crops >= FEWEST_FOR_BFLOAT16 else torch.float32

    def _share(self, crops: Tensor, dtype: torch.dtype) -> Values:
        (source,) = self._net.inputs.values()
        return self._net.share({source: crops.to(dtype, memory_format=torch.channels_last)})

    def _load(self, name: str) -> list[Tensor]:
        """Weights are kept only in a large job or from their second reading on, so that a small job stays small."""
        if name != self._latest[0]:
            path = self._folder / name
            tensors = self._cache.get(name) or self._net.tensors(fit_weights(read_weights(path), self.shapes, path))
            wanted_again = name in self._seen or len(self._crops) >= MANY_CROPS
            if wanted_again and (len(self._cache) + 1) * sum(t.nbytes for t in tensors) <= CACHE_BYTES:
                self._cache[name] = tensors
            self._seen.add(name)
            self._latest = name, tensors
        return self._latest[1]
