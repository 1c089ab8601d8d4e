"""A ranker in stock torch.nn modules and torch.optim, as a first port from Caffe would have it."""

import time
from itertools import islice
from pathlib import Path

import torch
from torch import nn

from rankingcnn.bench.peers.plain_clip import clip_trunk
from rankingcnn.bench.peers.plain_resnet import ResNet
from rankingcnn.engines.torch.device import open_device
from rankingcnn.engines.torch.phase import Phase
from rankingcnn.formats.logs import loss_line
from rankingcnn.formats.prototxt import parse_net, parse_solver
from rankingcnn.formats.schema import TRAIN, Message
from rankingcnn.jobs import LOG_FILE, SOLVER_FILE, Job
from rankingcnn.recipe import load_recipe
from rankingcnn.solvers import NET_FILE

RESNETS = {"resnet18": "best_resnet18", "resnet50_clip": "best"}  # each net's recipe


def stock_modules(layer: Message) -> list[nn.Module]:
    conv, pool, lrn = layer.convolution_param, layer.pooling_param, layer.lrn_param
    match layer.type:
        case "Convolution":
            return [nn.LazyConv2d(conv.num_output, conv.kernel_size[0], max([1, *conv.stride]), sum(conv.pad))]
        case "Pooling":
            return [nn.MaxPool2d(pool.kernel_size, pool.stride, ceil_mode=True)]
        case "LRN":
            return [nn.LocalResponseNorm(lrn.local_size, lrn.alpha, lrn.beta, lrn.k)]
        case "InnerProduct":
            return [nn.Flatten(), nn.LazyLinear(layer.inner_product_param.num_output)]
        case "ReLU":
            return [nn.ReLU(inplace=True)]
        case "Dropout":
            return [nn.Dropout(layer.dropout_param.dropout_ratio)]
    return []


def _model(
    net: Message, solver: Message, outputs: int, sample: torch.Tensor
) -> tuple[nn.Module, torch.optim.Optimizer]:
    if net.name in RESNETS:
        resnet = ResNet(18, outputs) if net.name == "resnet18" else clip_trunk().append(nn.Linear(2048, outputs))
        resnet.to(sample.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for layer in net.layer:
            if layer.batch_norm_param.use_global_stats or (layer.type == "Convolution" and layer.param):
                resnet.get_submodule(layer.name).requires_grad_(False).eval()  # the recipe has frozen it
        return resnet, torch.optim.AdamW(resnet.parameters(), solver.base_lr, weight_decay=solver.weight_decay)
    model = nn.Sequential(*(module for layer in net.layer for module in stock_modules(layer))).to(sample.device)
    model(sample)
    return model, torch.optim.SGD(model.parameters(), solver.base_lr, solver.momentum, weight_decay=solver.weight_decay)


def train(folder: Path, gpu: str, precision: str) -> None:
    """It gets our data feed and allocator settings, so that only the net and the solver differ."""
    net = parse_net((folder / NET_FILE).read_text(), NET_FILE)
    solver = parse_solver((folder / SOLVER_FILE).read_text(), SOLVER_FILE)
    device, augment = open_device(gpu), load_recipe(RESNETS[net.name]).augment if net.name in RESNETS else None
    torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.benchmark = True
    phase = Phase([Job(folder, folder, net.name, net, solver, None, "", augment)], TRAIN, device, torch.float32)
    phase.net.masks.clear()  # stock dropout draws its own
    feed, targets = phase.images, phase.labels[0].float()
    if device.is_gpu and not augment:
        feed.keep_on_device()
    model, optimiser = _model(net, solver, targets[0].numel(), torch.zeros(2, *feed.shape, device=device.where))
    lines, shown_at = [], time.perf_counter()
    for iteration, drawn in enumerate(islice(phase.batches(0), solver.max_iter)):
        images, records = (t.pin_memory().to(device.where, non_blocking=True) if device.is_gpu else t for t in drawn)
        batch, truth = feed.blob(images, torch.float32), targets[records]
        batch = batch if augment else batch.contiguous()  # a ResNet is quicker with its channels last
        with torch.autocast(device.where.type, torch.bfloat16, enabled=precision == "bfloat16"):
            loss = nn.functional.binary_cross_entropy_with_logits(model(batch).view_as(truth), truth)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        if iteration % solver.display == 0:
            value, now = loss.item(), time.perf_counter()
            lines.append(loss_line(iteration, solver.display / (now - shown_at), value))
            shown_at = now
    (folder / LOG_FILE).write_text("".join(lines))
