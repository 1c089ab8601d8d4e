"""What the benchmark works on. Speed does not depend on what the images show, so faces are drawn."""

import os
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch

from agefaces import drawn
from agefaces.images import read_image, resize_face
from rankingcnn.crops import crop_faces
from rankingcnn.digests import sha256
from rankingcnn.documents import write_document
from rankingcnn.engines.torch.net import Net
from rankingcnn.formats.prototxt import to_text
from rankingcnn.formats.schema import TEST, Message, NetParameter
from rankingcnn.formats.weights import Weights, write_mean, write_weights
from rankingcnn.model import CARD_FILE, DEPLOY_FILE, MEAN_FILE, ModelCard, Preprocessing, ranker_file
from rankingcnn.nets import deploy_net, head_of
from rankingcnn.recipe import load_recipe

RECIPE = "paper"
PHOTO_SIDE = 200  # as in UTKFace


def paper_net() -> tuple[Message, Net]:
    recipe = load_recipe(RECIPE)
    deploy = deploy_net(recipe.net, recipe.crop_size)
    inputs = {deploy.layer[0].top[0]: (3, recipe.crop_size, recipe.crop_size)}
    return deploy, Net(NetParameter(layer=deploy.layer[:-1]), TEST, inputs, torch.device("cpu"))


@cache
def face_table(folder: Path, count: int) -> Path:
    """A table of JPEG faces, which lie in a folder of the same name. Smaller sets link to the same files."""
    pool, own = folder / "faces", folder / f"faces_{count}"
    for place in (pool, own):
        place.mkdir(exist_ok=True)
    lines = ["image,age"]
    for index in range(count):
        age = drawn.YOUNGEST + index % (drawn.OLDEST - drawn.YOUNGEST + 1)
        name = f"drawn_{age}_{index}.jpg"
        if not (pool / name).exists():
            cv2.imwrite(str(pool / name), drawn.draw_face(age, np.random.default_rng(index), PHOTO_SIDE))
        os.link(pool / name, own / name)
        lines.append(f"{own.name}/{name},{age}")
    table = own.with_suffix(".csv")
    table.write_text("\n".join(lines) + "\n")
    return table


def random_weights(net: Net) -> Weights:
    rng = np.random.default_rng(0)
    return net.by_layer([parameter.draw(rng) for parameter in net.parameters])


def untrained_model(folder: Path, rankers: int) -> Path:
    """Random nets whose heads cut the faces into even ranks, so that a search takes all its paths."""
    recipe, (deploy, net), model = load_recipe(RECIPE), paper_net(), folder / "model"
    photos = sorted(face_table(folder, 100).with_suffix("").iterdir())
    faces = np.stack([resize_face(read_image(path), recipe.image_size).transpose(2, 0, 1) for path in photos])
    mean, weights, head = faces.mean(axis=0, dtype=np.float32), random_weights(net), head_of(deploy)
    crops = torch.from_numpy(crop_faces(faces, mean, recipe.crop_size, "centre"))
    shared = net.share(dict.fromkeys(net.inputs.values(), crops))
    features = net.run(shared, net.tensors(weights), [net.blobs[head.bottom[0]]])[0].numpy()
    widest = np.linalg.svd(features - features.mean(axis=0), full_matrices=False)[2][:1]
    cuts = np.quantile(features @ widest[0], np.linspace(0, 1, rankers + 2)[1:-1]).astype(np.float32)
    thresholds = list(range(drawn.YOUNGEST, drawn.YOUNGEST + rankers))

    model.mkdir()
    (model / DEPLOY_FILE).write_text(to_text(deploy))
    write_mean(model / MEAN_FILE, mean)
    for threshold, cut in zip(thresholds, cuts, strict=True):
        write_weights(model / ranker_file(threshold), weights | {head.name: [widest, -cut[None]]})
    card = ModelCard(
        ages=(thresholds[0], thresholds[-1] + 1),
        thresholds=thresholds,
        preprocessing=Preprocessing(image_size=recipe.image_size, crop_size=recipe.crop_size, test_crops="centre"),
        sha256={path.name: sha256(path) for path in model.iterdir()},
        recipe=RECIPE,
        seed=0,
        engine="untrained",
        versions={},
    )
    write_document(model / CARD_FILE, card)
    return model
