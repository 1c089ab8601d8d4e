"""Runs a net in pycaffe for rankingcnn. It stands alone, and runs on Python 2.7 as well as 3.

Each request is a line of JSON on standard input, and raw float32 crops follow a `hold`. Each reply is a
line of JSON behind a marker, because containers print banners on the same stream.
"""

import sys

# The working folder may be a stranger's model, so nothing may be imported from it.
sys.path[:] = [entry for entry in sys.path if entry]

import json
import tempfile

MYPY = False
if MYPY:
    from typing import Any

MARKER = "rankingcnn-reply "
LARGEST_BATCH = 50
NUMBERS_PER_BATCH = 10**8  # Caffe keeps every blob, and BatchNorm two more copies of its own


def reply(value):
    # type: (Any) -> None
    sys.stdout.write("\n" + MARKER + json.dumps(value) + "\n")
    sys.stdout.flush()


def main():
    # type: () -> None
    import caffe
    import numpy as np

    if len(sys.argv) > 2:  # -gpu N, as for `caffe train`
        caffe.set_device(int(sys.argv[2]))
        caffe.set_mode_gpu()
    else:
        caffe.set_mode_cpu()
    requests = getattr(sys.stdin, "buffer", sys.stdin)  # type: Any
    opening = json.loads(requests.readline().decode("ascii"))
    with tempfile.NamedTemporaryFile(suffix=".prototxt") as file:
        file.write(opening["net"].encode("utf-8"))
        file.flush()
        net = caffe.Net(file.name, caffe.TEST)
    reply([[name, [list(blob.data.shape) for blob in blobs]] for name, blobs in net.params.items()])

    source = net.blobs[net.inputs[0]]
    numbers_per_image = sum(blob.count for blob in net.blobs.values()) // source.num
    size = min(max(NUMBERS_PER_BATCH // numbers_per_image, 1), LARGEST_BATCH)
    crops = None  # type: Any
    loaded = None
    for line in iter(requests.readline, b""):
        request = json.loads(line.decode("ascii"))
        if "hold" in request:
            crops = None  # free the old ones first
            data = requests.read(4 * int(np.prod(request["hold"])))
            crops = np.frombuffer(data, "<f4").reshape(request["hold"])
            continue
        if request["weights"] != loaded:
            loaded = request["weights"]
            net.copy_from(str(loaded))
        scores = []
        for start in range(0, len(request["rows"]), size):
            batch = crops[request["rows"][start : start + size]]
            source.reshape(*batch.shape)
            source.data[...] = batch
            net.forward()
            scores.extend(net.blobs[str(request["blob"])].data.tolist())
        reply(scores)


if __name__ == "__main__":
    main()
