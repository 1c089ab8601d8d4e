"""The file or folder that the user named, and what the readers share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from agefaces.images import image_names
from agefaces.records import DataSet, Record
from agefaces.tables import SUFFIXES

FromName = Callable[[Path, str], Record | None]  # takes the root and a file's path below it

MOST_BRANCHES = 12


@dataclass(frozen=True)
class Source:
    path: Path

    @cached_property
    def images(self) -> list[str]:
        return image_names(self.path)

    @cached_property
    def _documents(self) -> list[Path]:
        """Files in the top three levels, since archives often unpack into a folder of their own."""
        found, level = [], [self.path]
        for _ in range(3):
            entries = sorted(entry for folder in level for entry in folder.iterdir() if entry.name[0] != ".")
            found += [entry for entry in entries if entry.suffix.lower() in (*SUFFIXES, ".mat")]
            level = [entry for entry in entries if not entry.suffix and entry.is_dir()]
            if len(level) > MOST_BRANCHES:
                break
        return found

    def files(self, *patterns: str) -> list[Path]:
        """The source itself, or the files in it, whose names in lower case fit a pattern."""
        candidates = self._documents if self.path.is_dir() else [self.path]
        return [path for path in candidates if any(map(Path(path.name.lower()).match, patterns))]

    def by_names(self, layout: str, terms: str, from_name: FromName) -> DataSet | None:
        """The data set, if most of the images have names of that form."""
        records, strays = [], []
        for name in self.images:
            if record := from_name(self.path, name):
                records.append(record)
            else:
                strays.append(name)
        if not records or len(records) < len(strays):
            return None
        return DataSet(layout, terms, records, {"name does not fit the layout": strays} if strays else {})


def places_by_name(root: Path) -> dict[str, str]:
    """Each image's path below `root`, by its own name in lower case."""
    return {file_name(name).lower(): name for name in image_names(root)}


def file_name(name: str) -> str:
    return name.replace("\\", "/").rpartition("/")[2]
