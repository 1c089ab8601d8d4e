import datetime

import openpyxl
import pytest

from agefaces.errors import InputError
from agefaces.readers import read_data_set
from agefaces.tables import format_table

CLEAN = "image,age,split\nx/zoë.jpg,25.5,train\nx/b c.jpg,7,test\n"
EXPECTED = [("x/zoë.jpg", 25, "train"), ("x/b c.jpg", 7, "test")]


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    return summary(tmp_path / "t.csv")


def summary(path):
    return [(r.path.relative_to(path.parent).as_posix(), r.age, r.split) for r in read_data_set(path).records]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace("25.5", "25,5"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("image,age,split", "File Name,Age (years),SPLIT").replace("test", "Test"),
        CLEAN.replace("x/", "x\\"),
        CLEAN.replace("\n", "\n,,\n\n"),
        "Image\nexported today,,\n\n" + CLEAN,
        CLEAN.replace("x/b", "image,age,split\nx/b"),
        CLEAN.replace("split", "split,note").replace("train", 'train,"two\nlines"'),
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == EXPECTED


def test_a_workbook_with_a_cover_sheet_and_date_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    sheet = book.create_sheet()
    for row in (["Cases"], [], ["Photo", "DOB", "Date taken"], ["a.jpg", datetime.date(1990, 3, 4), "2010-03-03"]):
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    assert summary(tmp_path / "t.xlsx") == [("a.jpg", 19, "")]


@pytest.mark.parametrize(
    ("birth", "photo", "age"),
    [
        ("2000-03-04", "2018-03-04", 18),
        ("2000-03-04", "2018-03-03T23:00:00+01:00", 17),
        ("2000-02-29", "2018:02:28 10:00:00", 17),
        ("04/03/2000", "25/03/2018", 18),
        ("04/03/2000", "03/25/2018", 17),
        ("4.3.2000", "5.6.2018", 18),  # either order gives this age
        ("4 March 2000", "Mar 3 2018", 17),
        ("20000304", "2018/03/04", 18),
        ("2018-01-01", "2000-01-01", None),
        ("", "2000-01-01", None),
    ],
)
def test_dates_give_completed_years(tmp_path, birth, photo, age):
    assert read(tmp_path, f"image,birth_date,photo_date\na.jpg,{birth},{photo}\n") == [("a.jpg", age, "")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image,dob,date\na.jpg,04/03/2000,03/04/2018\n", "line 2.*day or month"),
        ("image,dob,date\na.jpg,25/03/2000,03/25/2018\n", "another order"),
        ("image,dob,date\na.jpg,04/03/00,2018-01-01\n", "four-digit year"),
        ("image,dob,date\na.jpg,2000,2018-01-01\n", "whole date"),
        ("image,dob,date\na.jpg,36589,43101\n", "whole date"),
        ("file,path,age\na.jpg,b.jpg,3\n", "'file' and 'path'"),
        ("image,age,Age\na.jpg,3,4\n", "more than one column"),
        ("image,height\na.jpg,3\n", "needs the column age"),
        ("image,age\na.jpg,25,5\n", "line 2.*more cells"),
        ("image,age\na.jpg,young\n", "'young'"),
        ('image,age,note\na.jpg,3,"open\nb.jpg,4,\n', "line 2.*never closed"),
        ("image,age,split\na.jpg,3,holdout\n", "'holdout'"),
        ("image,age\n", "no rows"),
        ("", "is empty"),
        ("one,two\n1,2\n", "(?s)not known.*image and age"),
    ],
)
def test_an_ambiguous_table_names_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_text_stays_text_in_a_spreadsheet():
    assert format_table(["a", "b"], [["=1+1", -2.0], ["@x", float("nan")]]) == "a,b\n'=1+1,-2\n'@x,\n"
