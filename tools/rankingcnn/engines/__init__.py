"""The engines that run Caffe's files, and the choice between them."""

import logging

from rankingcnn.engines.caffe import CaffeEngine
from rankingcnn.engines.interface import Engine, Scorer
from rankingcnn.errors import InputError

__all__ = ["Engine", "Scorer", "choose_engine"]

log = logging.getLogger(__name__)


def choose_engine(name: str, gpu: str, preferred: str, precision: str = "float32") -> Engine:
    if name not in ("caffe", "auto"):
        raise InputError(f"The engine is {name!r}, but must be caffe or auto.")
    if gpu not in ("auto", "none") and not gpu.isdecimal():
        raise InputError(f"The GPU is {gpu!r}, but must be a card's number, none or auto.")
    engine = CaffeEngine(gpu)
    log.info("Engine: %s.", engine.description)
    return engine
