"""IMDB-WIKI, with the usual filter: one clear face, and an age from 0 to 100."""

import datetime
import math
import os
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from agefaces.dates import years_between
from agefaces.errors import InputError
from agefaces.readers.source import Source
from agefaces.records import NO_AGE, DataSet, Record

ACCEPTS = "IMDB-WIKI: imdb.mat or wiki.mat, beside the numbered folders"
TERMS = "IMDB-WIKI (Rothe, Timofte and Van Gool): academic research only"
FIELDS = ("full_path", "dob", "photo_taken", "gender", "name", "face_location", "face_score", "second_face_score")
MATLAB_DAYS = 366  # Matlab counts from the year 0, and Python from the year 1
SEXES = {0.0: "female", 1.0: "male"}


def read(source: Source) -> DataSet | None:
    if not (files := source.files("imdb.mat", "wiki.mat")):
        return None
    root = Path(os.path.commonpath([file.parent for file in files]))
    records, skipped = [], defaultdict(list)
    for file in files:
        for path, birth, year, sex, person, box, score, second_score in _rows(file):
            name, age = (file.parent.relative_to(root) / path).as_posix(), _age(birth, year)
            if not (math.isfinite(score) and score >= 1):
                skipped["no clear face, by the data set's score"].append(name)
            elif not math.isnan(second_score):
                skipped["several faces, by the data set's score"].append(name)
            elif not 0 <= age <= 100:
                skipped[NO_AGE].append(name)
            else:
                # The box is in the whole photo. A crop is cut around it, and has one clear face by now.
                point = None if "crop" in file.parent.name else complex(*np.reshape(box, (2, 2)).mean(axis=0))
                subject = person if isinstance(person, str) else ""
                records.append(Record(name, root, age, subject=subject, sex=SEXES.get(sex, ""), point=point))
    return DataSet("imdb-wiki", TERMS, records, dict(skipped))


def _rows(file: Path) -> list[tuple[Any, ...]]:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        columns = loadmat(file, simplify_cells=True)[file.stem.lower()]
        return list(zip(*(np.atleast_1d(columns[field]).tolist() for field in FIELDS), strict=True))
    except MatReadError, KeyError, ValueError, TypeError, IndexError, OSError, NotImplementedError, zlib.error:
        raise InputError(f"{file} is damaged, or is not IMDB-WIKI's file.") from None


def _age(birth: float, year: int) -> int:
    """Only the photo's year is known, so it counts as taken on 1 July."""
    if not (1 <= birth - MATLAB_DAYS <= datetime.date.max.toordinal() and 1 <= year <= datetime.MAXYEAR):
        return -1
    return years_between(datetime.date.fromordinal(int(birth) - MATLAB_DAYS), datetime.date(int(year), 7, 1))
