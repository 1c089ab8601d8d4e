"""APPA-REAL, with its real ages and its own split."""

from agefaces.readers.source import Source
from agefaces.records import SPLITS, DataSet, Record, completed_years
from agefaces.tables import read_table

ACCEPTS = "APPA-REAL: gt_avg_train.csv and the others, beside train/, valid/ and test/"
TERMS = "APPA-REAL (Agustsson et al., 2017): research only"


def read(source: Source) -> DataSet | None:
    records, centred = [], True
    for table in source.files("gt_avg_train.csv", "gt_avg_valid.csv", "gt_avg_test.csv"):
        part = table.stem.lower().rpartition("_")[2]
        for row in read_table(table, ("file_name", "real_age")):
            name = f"{part}/{row.text('file_name')}"
            if (table.parent / f"{name}_face.jpg").exists():  # cut around the labelled face
                name += "_face.jpg"
            elif (table.parent / name).exists():
                centred = False
            records.append(Record(name, table.parent, completed_years(row.number("real_age")), SPLITS[part]))
    return DataSet("appa-real", TERMS, records, centred=centred) if records else None
