from dataclasses import replace
from datetime import UTC, datetime

from pipeline.core.files import hash_file
from pipeline.core.splits import hour_group, split_of
from pipeline.simulation.night import deal_photos
from pipeline.simulation.plant import PLANT, drawn_footage, record
from tests.support.samples import square_samples


def test_each_split_gets_its_frames_in_its_own_hours_and_a_rerun_is_the_same(tmp_path):
    footage = drawn_footage({"train": 5, "val": 2, "test": 3})
    truths, splits = record(footage, tmp_path / "first"), []
    for file in (tmp_path / "first").glob("*/*.jpg"):
        assert hash_file(file) in truths
        splits.append(split_of(hour_group(PLANT, file.parent.name, datetime.fromtimestamp(file.stat().st_mtime, UTC))))
    assert sorted(splits) == ["test"] * 3 + ["train"] * 5 + ["val"] * 2
    assert record(footage, tmp_path / "second").keys() == truths.keys()


def test_a_set_s_train_photos_and_twins_never_cross_into_another_split(tmp_path):
    samples = [replace(sample, group=str(index // 6)) for index, sample in enumerate(square_samples(tmp_path, 12))]
    dealt = deal_photos(samples, {"train": 5, "val": 9, "test": 9})
    assert {split: [photo.split for photo in photos] for split, photos in dealt.items()} == {
        "train": ["train"] * 5,
        "val": ["val"] * 2,
        "test": ["val"] * 2,
    }
    assert len({photo.group for photo in dealt["test"]}) == 1
