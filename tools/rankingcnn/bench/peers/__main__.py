"""Runs one peer in a process of its own, and imports no other."""

import sys
from pathlib import Path

task, *arguments = sys.argv[1:]
if task == "train":
    from rankingcnn.bench.peers.plain_torch import train

    train(Path(arguments[0]), *arguments[1:])
elif task == "predict":
    from rankingcnn.bench.peers.runtimes import predict

    predict(arguments[0], Path(arguments[1]), Path(arguments[2]))
else:
    from rankingcnn.bench.peers.plain_haar import find_eyes

    find_eyes(arguments)
