"""What Chen et al. published, and the ways in which a run differs from their experiment."""

from collections.abc import Mapping
from typing import Any

from rankingcnn.model import BaseFacts, ModelCard

PAPER_MAE = 2.96
PAPER_CS = {6: 0.8990, 7: 0.9293}
PROTOCOLS = {
    "subject": "one fold, with each named person and each photo's copies on one side",
    "random": "one random fold",
    "given": "the data's own split",
    "whole": "all images of another data set",
}


def departures(card: ModelCard, metrics: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """(aspect, the paper, this run), for the aspects in which they differ."""
    data, base, sizes = card.data, card.training.base or BaseFacts(engine="published weights"), card.preprocessing
    pretrained_on = data.pretrain.source if data.pretrain else "the training split"
    crops = {"centre": "the centre crop", "mirror": "the centre crop and its mirror", "ten": "the mean of ten crops"}
    votes = {"sum": "all summed", "search": "bisected"}
    rows = [
        ("Data", "MORPH II mugshots", data.source),
        (
            "Tested on",
            "the same data set",
            "the same data set" if metrics["leaks"] is not None else metrics["data"]["source"],
        ),
        ("Training images", "43,490", f"{data.images.get('train', 0):,}"),
        ("Test images", "10,872", f"{metrics['n']:,}"),
        ("Protocol", "five random folds, with people on both sides", PROTOCOLS[metrics["data"]["protocol"]]),
        ("Ages", "16-66", "{}-{}".format(*card.ages)),
        ("Rankers", "50", str(len(card.thresholds))),
        ("Net and solver", "the released recipe", f"the {card.recipe} recipe"),
        ("Input", "227 pixels of 256", f"{sizes.crop_size} pixels of {sizes.image_size}"),
        ("Base net", "trained on Adience", f"trained on {pretrained_on}" if base.iterations else str(base.engine)),
        ("Iterations a ranker", "50,000", f"{card.training.ranker_iterations:,}"),
        ("Test input", crops["ten"], crops[sizes.test_crops]),
        ("Votes", votes["sum"], votes[metrics["voting"]]),
    ]
    return [row for row in rows if row[1] != row[2]]
