"""A model folder around the user's copy of a published caffemodel."""

from importlib.metadata import version
from pathlib import Path

import numpy as np

from agefaces.framing import Framing
from rankingcnn.digests import sha256
from rankingcnn.engines import Engine
from rankingcnn.errors import InputError
from rankingcnn.formats.weights import fit_weights, read_mean, read_weights
from rankingcnn.heads import classes_of
from rankingcnn.model import NET_FILE, DataFacts, ModelCard, Preprocessing
from rankingcnn.publishing import Contents, check_destination, publish
from rankingcnn.recipe import load_recipe

# DEX reads a face's box with 40% more on each side, and that box is about 2.5 eye distances wide.
# DS13K learned from dlib's 200-pixel chips, whose margin its paper does not give: these are UTKFace's.
PUBLISHED = {
    "dex": (224, (103.939, 116.779, 123.68), Framing(0.44, 0.22), "DEX (Rothe, Timofte and Van Gool): academic use"),
    "ds13k": (
        256,
        (98.58, 111.66, 141.87),
        Framing(0.299, 0.399),
        "DS13K (Anda et al., ARES 2019): its authors' terms",
    ),
}


def adopt(kind: str, file: Path, mean_file: Path | None, engine: Engine, out: Path) -> None:
    check_destination(out)
    recipe, (size, channel_means, framing, terms) = load_recipe(kind), PUBLISHED[kind]
    deploy = recipe.deploy(classes_of(recipe.groups))
    weights = read_weights(file)
    with engine.scorer(deploy, file.parent) as scorer:
        fit_weights(weights, scorer.shapes, file)
    plain = np.full((3, size, size), np.array(channel_means)[:, None, None], np.float32)
    mean = read_mean(mean_file) if mean_file else plain
    if mean.ndim != 3 or mean.shape != (3, mean.shape[1], mean.shape[1]) or not 224 <= mean.shape[1] <= 1024:
        raise InputError(f"{mean_file} has the shape {mean.shape}, but must be a square colour image of 224 or more.")
    contents = Contents(deploy, mean, {NET_FILE: (file, sha256(file))})
    card = ModelCard(
        ages=(recipe.groups[0][0], recipe.groups[-1][1]),
        head="classes",
        thresholds=[],
        classes=recipe.groups,
        preprocessing=Preprocessing(image_size=mean.shape[1], crop_size=224, test_crops="centre", framing=framing),
        sha256=contents.sha256,
        recipe=kind,
        seed=0,
        engine="its authors' Caffe",
        versions={"rankingcnn": version("rankingcnn")},
        data=DataFacts(source=f"the published {kind.upper()}'s data", terms=terms),
    )
    publish(out, card, contents)
