import json
import shutil

import numpy as np
import pytest
from PIL import Image

from agefaces.records import Record
from agefaces.splits import assign_splits, related_groups
from support import TINY, cli, read_json, refusal, rows


@pytest.mark.parametrize("seed", range(10))
def test_folds_share_no_person_or_copy_and_test_each_image_once(tmp_path, seed):
    rng = np.random.default_rng(seed)
    subjects, copies = [str(n) if n else "" for n in rng.integers(0, 150, 400)], rng.integers(0, 4000, 400)
    records = [Record(str(n), tmp_path, int(age)) for n, age in enumerate(rng.integers(16, 67, 400))]
    groups = related_groups(subjects, copies)
    folds = [[record.split for record in assign_splits(records, groups, seed, fold)] for fold in range(5)]
    assert ((np.array(folds) == "test").sum(axis=0) == 1).all()
    for splits in folds:
        assert 50 < splits.count("test") < 110 and "val" in splits
        for keys in (subjects, copies.tolist()):
            pairs = {(key, split) for key, split in zip(keys, splits, strict=True) if key != ""}
            assert len(pairs) == len({key for key, _ in pairs})


def test_copies_are_counted_and_kept_together(faces, tmp_path):
    data, table = shutil.copytree(faces.parent, tmp_path / "data"), rows(faces)[::5]
    twins = {row["image"]: row["image"].replace(".png", "9.webp") for row in table}
    for name, twin in twins.items():
        Image.open(data / name).resize((64, 64)).save(data / twin, quality=90)
    with (data / faces.name).open("a") as file:
        file.writelines(f"{twins[row['image']]},{row['age']}\n" for row in table)
    facts = json.loads(cli("inspect", data, "--json").stdout)
    assert (facts["images"], facts["duplicates"], facts["identical"]) == (612, 102, 0)

    def parted(*options):
        cli("prepare", data, "--recipe", TINY, "-k", 1, *options)
        split = {row["image"]: row["split"] for row in rows(tmp_path / "runs/default/data/images.csv")}
        return [{split[name], split[twin]} for name, twin in twins.items() if split[name] != split[twin]]

    assert not parted()
    leaks = parted("--split", "random").count({"train", "test"})
    assert read_json(tmp_path / "runs/default/data/summary.json")["main"]["leaks"] == leaks > 10


def test_a_given_split_is_honoured_and_its_leak_reported(faces, tmp_path):
    lines = [
        f"{faces.parent / row['image']},{row['age']},{'train' if n % 10 else 'test'},{n // 2}"
        for n, row in enumerate(rows(faces))
    ]
    (tmp_path / "t.csv").write_text("\n".join(["image,age,split,subject", *lines, "untested.png,30,test,1"]))
    assert "given split leaks: 51 test images" in cli("prepare", "t.csv", "--recipe", TINY, "-k", 1).stderr
    assert "SPLIT=subject" in refusal("prepare", "--fold", 1)
    assert "leaks" not in cli("prepare", "--fold", 1, "--split", "subject").stderr


def test_a_total_row_does_not_change_the_ages(faces, tmp_path):
    lines = [f"{faces.parent / row['image']},{int(row['age']) - 16}" for row in rows(faces)[:300]]
    (tmp_path / "t.csv").write_text("\n".join(["image,age", *lines, "Total,93"]))
    cli("prepare", "t.csv", "--recipe", TINY, "-k", 1)
    assert read_json(tmp_path / "runs/default/data/summary.json")["ages"] == [0, 29]
