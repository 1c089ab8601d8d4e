"""Seeded nets with odd sizes, pads and strides."""

import math

import numpy as np

FILLED = 'weight_filler { type: "msra" } bias_filler { type: "uniform" min: -0.2 max: 0.2 }'
OLD_NAMES = {"InnerProduct": "INNER_PRODUCT"}


def random_ranker(seed, side, old_syntax=False):
    rng, layers = np.random.default_rng(seed), []

    def add(kind, settings="", multipliers=(), in_place=False):
        bottom, name = layers[-1][0] if layers else "data", f"L{len(layers)}"
        top = bottom if in_place else name
        if old_syntax:
            rates = " ".join(f"blobs_lr: {lr} weight_decay: {decay}" for lr, decay in multipliers)
            opening = f"layers {{ type: {OLD_NAMES.get(kind, kind.upper())}"
        else:
            rates = " ".join(f"param {{ lr_mult: {lr} decay_mult: {decay} }}" for lr, decay in multipliers)
            opening = f'layer {{ type: "{kind}"'
        layers.append((top, f'{opening} name: "{name}" bottom: "{bottom}" top: "{top}" {rates} {settings} }}'))

    size = np.array([side, side])
    for block in range(2):
        kernel, pad = rng.integers(1, 5, 2), rng.integers(0, 3, 2)
        stride, group = rng.integers(1, 4 - block, 2), rng.integers(1, 2 + block)
        window = " ".join(
            f"{n}_h: {h} {n}_w: {w}" for n, (h, w) in (("kernel", kernel), ("pad", pad), ("stride", stride))
        )
        settings = f"convolution_param {{ num_output: {2 * rng.integers(3, 7)} group: {group} {window} {FILLED} }}"
        add("Convolution", settings, [(rng.choice([0.5, 1]), 1), (2, 0)])
        size = (size + 2 * pad - kernel) // stride + 1
        add(
            *[("ReLU", ""), ("ReLU", "relu_param { negative_slope: 0.1 }"), ("TanH", "")][rng.integers(3)],
            in_place=True,
        )
        width = min(rng.integers(2, 4), *size)
        step, margin = rng.integers(1, min(2, width) + 1), rng.integers(0, width)
        method = rng.choice(["MAX", "MAX", "AVE"])
        add("Pooling", f"pooling_param {{ pool: {method} kernel_size: {width} stride: {step} pad: {margin} }}")
        size = np.array([math.ceil((n + 2 * margin - width) / step) + 1 for n in size]) - 1
        add("LRN", f"lrn_param {{ local_size: {rng.choice([3, 5])} alpha: {rng.uniform(0.01, 1)} beta: 0.6 k: 2 }}")
    add("InnerProduct", f"inner_product_param {{ num_output: {rng.integers(5, 200)} {FILLED} }}")
    add("ReLU", in_place=True)
    add("InnerProduct", f"inner_product_param {{ num_output: {1 + seed % 2} {FILLED} }}", [(3, 1), (2, 0)])
    add(["Sigmoid", "Softmax"][seed % 2])
    shape = " ".join(f"input_dim: {n}" for n in (1, 3, side, side))
    return "\n".join([f'input: "data" {shape}', *(text for _, text in layers)])
