"""Each layout, on files made here in its format."""

import datetime
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from agefaces.readers import read_data_set
from support import cli, refusal

MORPH_HEADER = "id_num,picture_num,dob,doa,race,gender,facial_hair,age,age_diff,glasses,photo\n"
ADIENCE_HEADER = "user_id\toriginal_image\tface_id\tage\tgender\n"
LAYOUTS = [
    ("morph", {"Album2/009055_0M54.JPG": ""}, (54, "9055", "male", "", "")),
    (
        "morph",
        {
            "Album2/009055_0M54.jpg": "",
            "morph_2008_nonCommercial.csv": MORPH_HEADER + "9055,0,4/4/1949,2/4/2003,W,M,0,53,,0,009055_0M54.JPG",
        },
        (53, "9055", "male", "white", ""),
    ),
    ("utkface", {"part1/25_1_2_20170116174525125.jpg": ""}, (25, "", "female", "asian", "")),
    ("utkface", {"39_1_20170116174525125.jpg.chip.jpg": ""}, (39, "", "", "", "")),
    ("fgnet", {"001A02.JPG": "", "ages.csv": "image,age,left_eye_x\n001A02.JPG,9,80"}, (2, "001", "", "", "")),
    ("fgnet", {"images/001a43b.JPG": ""}, (43, "001", "", "", "")),
    ("agedb", {"0_Ab_Cd_35_f.jpg": ""}, (35, "Ab_Cd", "female", "", "")),
    ("afad", {"AFAD-Full/31/112/1234-0.jpg": "", "AFAD-Full/README.md": ""}, (31, "1234", "female", "", "")),
    ("age folders", {"Test/age_07/a.png": "", "Test/age_07/._a.png": ""}, (7, "", "", "", "test")),
    ("age folders", {"20-29/a.png": ""}, (24, "", "", "", "")),
    (
        "appa-real",
        {
            "valid/1.jpg_face.jpg": "",
            "valid/1.jpg": "",
            "gt_avg_valid.csv": "file_name,apparent_age_avg,real_age\n1.jpg,20.5,24",
        },
        (24, "", "", "", "val"),
    ),
    (
        "meds",
        {
            "data/aa/S001-01-t10_01.jpg": "",
            "metadata/subject_metadata.csv": "dir,name,id,Gender,AGE\naa,S001-01-t10_01.jpg,1,F,33",
        },
        (33, "S001", "female", "", ""),
    ),
    (
        "adience",
        {"aligned/u/landmark_aligned_face.7.p.jpg": "", "fold_0_data.txt": ADIENCE_HEADER + "u\tp.jpg\t7\t(25, 32)\tu"},
        (28, "7", "", "", ""),
    ),
    ("caffe list", {"my photos/a, b.jpg": "", "val.txt": "my photos/a, b.jpg 41\r\n\r\n"}, (41, "", "", "", "val")),
    ("table", {"002A03.JPG": "", "labels.tsv": "file\tage\n002A03.JPG\t4"}, (4, "002", "", "", "")),
]


@pytest.mark.parametrize(("layout", "files", "facts"), LAYOUTS)
def test_a_layout_is_recognised_also_one_folder_down(tmp_path, layout, files, facts):
    for name, text in files.items():
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "data" / name).write_text(text)
    for source in (tmp_path / "data", tmp_path):
        data = read_data_set(source)
        (record,) = data.records
        assert (data.layout, record.path) == (layout, tmp_path / "data" / next(iter(files)))
        assert (record.age, record.subject, record.sex, record.race, record.split) == facts


def test_imdb_wiki_counts_days_as_matlab_does(tmp_path):
    def cells(*values):
        column = np.empty(len(values), object)
        column[:] = values
        return column

    born = datetime.date(1981, 7, 2).toordinal() + 366
    fields = {
        "full_path": cells("a.jpg", "b.jpg", "c.jpg", "d.jpg", "e.jpg"),
        "dob": [born - 1, born, 5, born, born],
        "photo_taken": np.full(5, 2009, np.uint16),
        "gender": [0, 1, 1, 1, np.nan],
        "name": cells("A", "B", "C", "D", "E"),
        "face_location": cells(*[[10.0, 20, 30, 60]] * 5),
        "face_score": [2, 2, 2, -np.inf, 2],
        "second_face_score": [np.nan] * 4 + [1.5],
    }
    savemat(tmp_path / "imdb.mat", {"imdb": fields})
    data = read_data_set(tmp_path)
    assert [(r.age, r.sex, r.subject, r.point) for r in data.records] == [
        (28, "female", "A", 20 + 40j),
        (27, "male", "B", 20 + 40j),
    ]
    assert list(data.skipped.values()) == [["c.jpg"], ["d.jpg"], ["e.jpg"]]
    (tmp_path / "imdb.mat").write_bytes((tmp_path / "imdb.mat").read_bytes()[:300])
    assert "damaged" in refusal("inspect", tmp_path)


def test_an_unknown_layout_lists_the_known_ones(tmp_path):
    Path("holiday.jpg").touch()
    message = refusal("inspect", tmp_path)
    assert all(name in message for name in ("MORPH", "Adience", "a folder per age", "xlsx"))


def test_a_bad_line_in_a_caffe_list_is_named():
    Path("list.txt").write_text("a.jpg 20\nb.jpg twenty\n")
    assert "line 2" in refusal("inspect", "list.txt")


def test_a_table_beside_the_folder_of_its_photos_finds_them(faces):
    shutil.copy(faces, "people.csv")
    Path("notes").mkdir()
    Path("photos").symlink_to(faces.parent)
    assert json.loads(cli("inspect", "people.csv", "--json").stdout)["images"] == 510
    Path("retouched").symlink_to(faces.parent)
    assert "those in photos or in retouched" in refusal("inspect", "people.csv")
