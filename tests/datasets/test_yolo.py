import numpy as np
import pytest
from PIL import Image

from pipeline.core.classes import ClassMap
from pipeline.core.errors import UserError
from pipeline.core.settings.params import Params
from pipeline.datasets.formats.read import read_samples
from tests.support.photos import BOX, ROW, encoded, photo, write_files, yolo_folder


def read(folder, **params):
    samples, report = read_samples(folder, Params(**params))
    return {sample.location.path.stem: sample for sample in samples}, report


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["Helmet", "hardhat", "hard hat", "Hard_Hat", "hat"], ["helmet"] * 5),
        (["no-helmet", "NO-Hardhat", "head", "without helmet"], ["head"] * 4),
        (["hat", "person", "dog"], ["helmet", "head", None]),
        (["hat", "person", "head"], ["helmet", None, "head"]),
        (["hat", "person", "vest"], ["helmet", None, None]),
        (["helmet", "person", "Unsure"], ["helmet", None, "unsure"]),
    ],
)
def test_classes_are_matched_by_name(names, expected):
    assert [ClassMap(names).get(name) for name in names] == expected


def test_two_sources_that_number_their_classes_differently(tmp_path):
    yolo_folder(tmp_path / "one", {"a": 1}, names="[head, helmet]")
    yolo_folder(tmp_path / "two", {"b": 2}, "1 .25 .5 .1 .4", names="{1: no_helmet, 2: hardhat}")
    samples, _ = read(tmp_path)
    assert [sample.truth.labels.tolist() for sample in samples.values()] == [["head"], ["head"]]


def test_an_unmapped_class_is_counted_and_an_alias_maps_it(tmp_path):
    yolo_folder(tmp_path, {"a": 1}, names="[casco, head]")
    samples, report = read(tmp_path)
    assert (report.ignored, samples["a"].covers) == ({"casco": 1}, ("head",))
    assert "aliases" in report.notes()[0]
    assert read(tmp_path, aliases={"Casco": "helmet"})[0]["a"].truth.labels.tolist() == ["helmet"]


def test_a_source_with_none_of_our_classes_is_no_set_of_empty_scenes(tmp_path):
    with pytest.raises(UserError, match=r"'cat', 'dog'.*aliases"):
        read(yolo_folder(tmp_path, {"a": 1}, names="[cat, dog]"))


def test_every_row_is_read_however_the_file_was_saved(tmp_path):
    rows = "\ufeff0 0.25 0.5 0.1 0.4\r\n\r\n1 .2 .3 .3 .3 .25 .7\r\n  0\t2.5e-1 0.5 0.1 0.4 0.98"
    truth = read(yolo_folder(tmp_path, {"a": 1}, rows))[0]["a"].truth
    assert (truth.boxes.tolist(), truth.labels.tolist()) == ([BOX] * 3, ["head", "helmet", "head"])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0,0.25,0.5,0.1,0.4", "commas"),
        ("0 0,25 0,5 0,1 0,4", "commas"),
        ("0 50 50 20 40", "pixel values"),
        ("0 nan .5 .1 .4", "no numbers"),
        ("7 .25 .5 .1 .4", "class 7 has no name"),
        ("0 .25 .5 .1", "4 values"),
        ("head .25 .5 .1 .4", "not a row of numbers"),
    ],
)
def test_a_bad_row_is_named_and_the_other_files_are_read(tmp_path, row, cause):
    write_files(yolo_folder(tmp_path, {"good": 1, "bad": 2}), {"labels/bad.txt": ROW + row})
    samples, report = read(tmp_path)
    assert (list(samples), report.unlabelled) == (["good"], 0)
    assert report.problems[0].startswith("labels/bad.txt: line 2: ") and cause in report.problems[0]


def test_odd_file_names_are_paired(tmp_path):
    files = {"a.b.c.JPG": 1, "a.b.c.txt": ROW, "工地 1.jpeg": 2, "工地 1.TXT": ROW, "e\u0301.jpg": 3, "É.txt": ROW}
    samples, report = read(write_files(tmp_path, {**files, "classes.txt": "head\r\nhelmet", "README.txt": "Hello"}))
    assert (len(samples), report.problems) == (3, [])


def test_an_empty_file_is_an_empty_scene_and_no_file_is_unlabelled(tmp_path):
    samples, report = read(write_files(yolo_folder(tmp_path, {"empty": 1}, ""), {"images/other.jpg": 2}))
    assert (list(samples), len(samples["empty"].truth), report.unlabelled) == (["empty"], 0, 1)


def test_a_label_never_takes_a_namesake_from_another_split(tmp_path):
    write_files(yolo_folder(tmp_path, {"val/1": 1}), {"labels/train/1.txt": "1 .5 .5 .1 .1"})
    samples, report = read(tmp_path)
    assert samples["1"].truth.labels.tolist() == ["head"]
    assert "labels/train/1.txt: its image '1' is missing" in report.problems[0]


def test_boxes_are_clipped_ordered_and_dropped(tmp_path):
    samples, report = read(yolo_folder(tmp_path, {"a": 1}, "0 1 .5 .2 .4\n0 .25 .5 -.1 .4\n0 .5 .5 0 .1"))
    assert samples["a"].truth.boxes.tolist() == [[180, 30, 200, 70], BOX]
    assert report.repaired == {"clipped": 1, "ordered": 1, "dropped": 1}


@pytest.mark.parametrize(
    "layout",
    [
        {"data.yaml": "train: ../fit/images\nval: ../check/images\nnames:\n  0: head\n  1: helmet"},
        {"obj.names": "head\nhelmet", "train.txt": "data/fit/a.jpg", "valid.txt": "C:\\data\\b.jpg"},
    ],
)
def test_the_sources_own_split_is_kept(tmp_path, layout):
    files = {"fit/images/a.jpg": 1, "fit/labels/a.txt": ROW, "check/images/b.jpg": 2, "check/labels/b.txt": ROW}
    samples, _ = read(write_files(tmp_path, files | layout))
    assert {name: sample.split for name, sample in samples.items()} == {"a": "train", "b": "val"}


def test_names_are_found_above_a_part_of_a_set_and_asked_for_when_absent(tmp_path):
    folder = write_files(tmp_path / "a" / "set", {"train/images/a.jpg": 1, "train/labels/a.txt": ROW})
    with pytest.raises(UserError, match=r"no class names.*data\.yaml"):
        read(folder / "train")
    assert list(read(write_files(folder, {"data.yaml": "names: [head]"}) / "train")[0]) == ["a"]


def test_unusual_images_are_read_as_upright_colour_or_skipped_by_name(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    images = {
        "turned": encoded(photo(1).rotate(90, expand=True), exif=exif),
        "grey": encoded(photo(2).convert("L")),
        "deep": encoded(Image.fromarray(np.asarray(photo(3).convert("L")).astype(np.uint16) << 8), "PNG"),
        "cmyk": encoded(photo(4).convert("CMYK")),
        "alpha": encoded(photo(5).convert("RGBA"), "PNG"),
    }
    samples, report = read(yolo_folder(tmp_path, {**images, "cut": encoded(photo(6))[:2000], "text": b"hello"}))
    assert samples.keys() == images.keys()
    assert all(s.pixels().shape == (100, 200, 3) and s.truth.boxes.tolist() == [BOX] for s in samples.values())
    assert [problem.split(":")[0] for problem in report.problems] == ["images/cut.jpg", "images/text.jpg"]


def test_a_link_back_up_the_tree_ends_the_walk(tmp_path):
    (yolo_folder(tmp_path, {"a": 1}) / "images" / "loop").symlink_to(tmp_path)
    assert list(read(tmp_path)[0]) == ["a"]
