"""Writing the faces of photos into a folder, with a table of where each was found."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2

from agefaces.alignment import Aligner, Crop
from agefaces.framing import EYE_COLUMNS
from agefaces.images import OK, image_names, read_image
from agefaces.parallel import in_parallel
from agefaces.sheet import CAPACITY, SHEET_FILE, contact_sheet
from agefaces.tables import format_table
from rankingcnn.errors import InputError
from rankingcnn.files import write_whole
from rankingcnn.stems import Stems
from rankingcnn.watcher import Watcher

TABLE_FILE = "faces.csv"
COLUMNS = ("image", "status", *EYE_COLUMNS, "crop")


def write_crops(sources: Sequence[Path], out: Path, aligner: Aligner, sheet: bool, watcher: Watcher) -> Counter[str]:
    """Returns how many rows have each status."""
    photos = list(_named(sources, out))
    if not photos:
        raise InputError(f"There are no images in {', '.join(map(str, sources))}.")
    _claim(out)

    def crop_photo(photo: tuple[Path, str]) -> list[list[object]]:
        path, stem = photo
        crops = aligner.faces(path)
        if isinstance(crops, str):
            return [[str(path), crops, *[None] * (len(COLUMNS) - 2)]]
        names = [f"{stem}.png"] + [f"{stem}.face{number}.png" for number in range(2, len(crops) + 1)]
        return [[str(path), OK, *_save(crop, out / name), name] for crop, name in zip(crops, names, strict=True)]

    rows = []
    with watcher.task("Aligning", len(photos)) as advance:
        for found in in_parallel(crop_photo, photos, at_once=2):
            rows += found
            advance(1)
    write_whole(out / TABLE_FILE, format_table(COLUMNS, rows))
    if sheet:
        faces = [(line, str(row[-1])) for line, row in enumerate(rows, 2) if row[1] == OK]
        spread = faces[:: -(-len(faces) // CAPACITY) or 1]
        write_whole(out / SHEET_FILE, contact_sheet((read_image(out / name), str(line)) for line, name in spread))
    return Counter(str(row[1]) for row in rows)


def _named(sources: Sequence[Path], out: Path) -> Iterator[tuple[Path, str]]:
    """Each photo with a name of its own for its crops. Folders are kept, since they may hold the labels."""
    stems, inside = Stems(), out.resolve()
    for source in sources:
        if source.resolve().is_relative_to(inside):
            raise InputError(f"{source} lies in {out}, where crops would overwrite photos. Give another --out.")
        root, names = (source, image_names(source)) if source.is_dir() else (source.parent, [source.name])
        real_root = root.resolve()
        for name in names:
            if not (real_root / name).is_relative_to(inside):
                yield root / name, stems.take(Path(name).with_suffix("").as_posix())


def _claim(out: Path) -> None:
    header, table = format_table(COLUMNS, []), out / TABLE_FILE
    if table.is_file() and table.read_bytes().startswith(header.encode()):
        return
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} holds files that `align` did not write. Give a new or empty folder.")
    out.mkdir(parents=True, exist_ok=True)
    write_whole(table, header)


def _save(crop: Crop, path: Path) -> Sequence[float | None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", crop.pixels)[1].tobytes())
    return crop.eyes.columns() if crop.eyes else [None] * len(EYE_COLUMNS)
