"""Building LMDBs against Caffe's own tools, and aligning photos against plain Haar cascades."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from agefaces.images import find_images
from rankingcnn.bench.inputs import RECIPE, face_table
from rankingcnn.bench.timing import OURS, PEERS, Bench, Measurement, Timing, from_sizes, timed
from rankingcnn.engines.caffe.install import install_caffe
from rankingcnn.errors import InputError
from rankingcnn.recipe import load_recipe


def measure_lmdb(bench: Bench) -> Iterator[Measurement]:
    tools, out, size = install_caffe() / "bin", bench.folder / "out", load_recipe(RECIPE).image_size
    ours, theirs = {}, {}
    for count in (bench.sized(1000, 200), bench.sized(10_000, 400)):
        table, listing = face_table(bench.folder, count), bench.folder / "list.txt"
        listing.write_text(table.read_text().partition("\n")[2].replace(",", " "))
        ours[count] = timed(*OURS, "prepare", table, "--recipe", RECIPE, "--run", out)
        shutil.rmtree(out)
        options = ("-shuffle", f"-resize_height={size}", f"-resize_width={size}")
        convert = timed(tools / "convert_imageset", *options, f"{bench.folder}/", listing, out)
        mean = timed(tools / "compute_image_mean", out, out / "mean.binaryproto")
        theirs[count] = Timing(convert.seconds + mean.seconds, max(convert.peak_gb, mean.peak_gb))
        shutil.rmtree(out)
    yield from_sizes("Building LMDBs", "rankingcnn", "image", ours)
    yield from_sizes("Building LMDBs", "convert_imageset and compute_image_mean", "image", theirs)


def measure_alignment(bench: Bench, photos: Path) -> Iterator[Measurement]:
    paths, out = find_images(photos)[: bench.sized(500)], bench.folder / "out"
    if len(paths) < 2:
        raise InputError(f"{photos} must hold at least two photos.")
    commands = {
        "rankingcnn": (*OURS, "align", "--no-cache", "--out", out),
        "rankingcnn --detector haar": (*OURS, "align", "--no-cache", "--detector", "haar", "--out", out),
        "plain Haar": (*PEERS, "haar"),
    }
    timed(*commands["rankingcnn"], paths[0])  # the first use fetches the detector
    for contender, command in commands.items():
        timings = {count: timed(*command, *paths[:count]) for count in (1, len(paths))}
        yield from_sizes("Aligning", contender, "photo", timings)
    shutil.rmtree(out)
