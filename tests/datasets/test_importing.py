import shutil

import pytest
from PIL import Image, ImageOps
from sqlalchemy import select

from pipeline.core.errors import UserError
from pipeline.core.images import decode_image
from pipeline.core.settings.params import Params
from pipeline.datasets import importing, twins
from pipeline.datasets.exporting import export_frames
from pipeline.datasets.formats.read import read_samples
from pipeline.datasets.glance import glance_at
from pipeline.datasets.importing import import_photos
from pipeline.datasets.versions import labelled_records
from pipeline.store.tables.frames import Annotation, Frame
from tests.support.photos import BOX, encoded, photo, write_files, yolo_folder

TWINS = {
    "resized": photo(1).resize((97, 61)),
    "recompressed": encoded(photo(1), quality=15),
    "mirrored": ImageOps.mirror(photo(1)),
}


def rows(store, table):
    with store.read() as session:
        return list(session.scalars(select(table)))


def versioned_splits(store):
    return sorted(record["split"] for record in labelled_records(store, with_twins=False))


def test_importing_twice_adds_nothing_and_a_bad_file_stops_no_other(store, tmp_path):
    folder = write_files(yolo_folder(tmp_path / "set", {"a": 1, "b": 2, "bad": b"?"}), {"images/bare.jpg": 3})
    first = import_photos(store, folder).to_json()
    again = import_photos(store, tmp_path / shutil.make_archive(tmp_path / "copy", "zip", folder)).to_json()
    assert (first["images"], first["boxes"], first["unlabelled"]) == (2, {"helmet": 0, "head": 2}, 1)
    assert (again["images"], again["updated"], again["unchanged"]) == (0, 0, 2)
    assert first["problems"] == again["problems"] == ["images/bad.jpg: not a JPEG, PNG, BMP, WebP or TIFF image"]
    assert (len(rows(store, Frame)), len(rows(store, Annotation))) == (3, 2)


def test_a_failed_import_leaves_the_catalog_as_it_was(store, tmp_path, monkeypatch):
    folder = yolo_folder(tmp_path / "set", {"a": 1})
    with monkeypatch.context() as failing, pytest.raises(ZeroDivisionError):
        failing.setattr(importing, "_label", lambda *_: 1 / 0)
        import_photos(store, folder)
    assert rows(store, Frame) == []
    assert import_photos(store, folder).images == 1


def test_a_folder_without_labels_stores_nothing(store, tmp_path):
    with pytest.raises(UserError, match="no usable labelled image"):
        import_photos(store, write_files(tmp_path / "set", {"a.jpg": 1, "labels.csv": "a.jpg,1,2,3,4"}))
    assert not store.frames.root.exists()


def test_a_rotated_jpeg_is_stored_upright(store, tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    import_photos(store, yolo_folder(tmp_path / "set", {"a": encoded(photo(1).rotate(90, expand=True), exif=exif)}))
    (frame,) = rows(store, Frame)
    assert (frame.width, frame.height) == Image.open(store.frames.path(frame.id)).size == (200, 100)
    assert abs(decode_image(store.frames.get(frame.id)).astype(int) - photo(1)).mean() < 8


def test_a_later_import_corrects_only_its_classes_and_never_an_annotator(store, tmp_path):
    import_photos(store, yolo_folder(tmp_path / "heads", {"train/a": 1}, names="[head]"))
    assert import_photos(store, yolo_folder(tmp_path / "helmets", {"test/a": 1}, names="[helmet]")).updated == 1
    (merged,) = rows(store, Annotation)
    assert sorted(box["label"] for box in merged.boxes) == merged.covers == ["head", "helmet"]
    assert versioned_splits(store) == ["train"]
    with store.write() as session:
        session.get(Annotation, merged.frame_id).author = "annotator@plant.example"
    result = import_photos(store, yolo_folder(tmp_path / "empty", {"a": 1}, ""))
    assert "the annotator's labels are kept" in result.report.problems[0]
    assert rows(store, Annotation)[0].boxes == merged.boxes


def test_twins_share_a_group_and_others_do_not(tmp_path):
    others = {f"other{seed}": seed for seed in range(2, 300)}
    samples, _ = read_samples(yolo_folder(tmp_path, {"a": 1, **TWINS, **others}), Params())
    assert len({(s.group, s.split) for s in samples if s.location.path.stem not in others}) == 1
    assert len({sample.group for sample in samples}) == len(others) + 1
    assert {sample.split for sample in samples} == {"train", "val", "test"}


def test_sharing_a_background_links_nothing(tmp_path):
    frames = {}
    for left in range(20, 600, 60):
        frames[left] = photo(1, (640, 360))
        frames[left].paste("black", (left, 150, left + 20, 210))
    assert len({sample.group for sample in read_samples(yolo_folder(tmp_path, frames), Params())[0]}) == len(frames)


def test_a_twin_across_the_sources_split_is_reported_and_left_out(tmp_path):
    folder = yolo_folder(tmp_path, {"train/a": 1, "test/copy": 1, "val/b": 2, "val/twin": TWINS["mirrored"]})
    samples, report = read_samples(folder, Params())
    assert sorted(sample.location.path.stem for sample in samples) == ["a", "b"]
    assert ["a twin of images/train/a.jpg" in problem for problem in report.problems] == [True, True]


@pytest.mark.parametrize("twin", TWINS)
@pytest.mark.parametrize("order", [("train", "test"), ("test", "train")])
def test_a_late_twin_never_puts_a_train_photo_into_evaluation(store, tmp_path, twin, order):
    import_photos(store, yolo_folder(tmp_path / "early", {f"{order[0]}/a": 1, "val/b": 2}))
    late = import_photos(store, yolo_folder(tmp_path / "late", {f"{order[1]}/a": TWINS[twin]}))
    assert "left out of evaluation" in late.report.problems[0]
    assert versioned_splits(store) == ["train", "val"]
    export_frames(store, tmp_path / "out", "yolo")
    assert len(list((tmp_path / "out/images/train").iterdir())) == 2


def test_a_late_twin_without_a_split_joins_its_original(store, tmp_path):
    yolo_folder(tmp_path / "set", {"train/b": 2})
    write_files(tmp_path / "set", {"val/a.jpg": 1, "val/a.txt": "", "train/c.jpg": 3})
    import_photos(store, tmp_path / "set" / "val")
    import_photos(store, yolo_folder(tmp_path / "late", TWINS))
    assert versioned_splits(store) == ["val"] * 4
    assert len({frame.group for frame in rows(store, Frame)}) == 1


def test_a_camera_frame_gets_labels_and_keeps_its_split(store, tmp_path):
    frame = store.frames.put(encoded(photo(1)))
    with store.write() as session:
        session.add(Frame(id=frame, width=200, height=100, origin="audit", group="north/gate/hour", split="test"))
    assert import_photos(store, yolo_folder(tmp_path / "set", {"train/a": 1})).images == 1
    (record,) = labelled_records(store, with_twins=False)
    assert (record["split"], record["group"], record["boxes"]) == ("test", "north/gate/hour", [("head", *BOX)])


def panned(step):
    """A frame of a camera that turns across one wide scene."""
    return photo(7, (600, 300)).crop((step * 12, 60, step * 12 + 400, 260))


def test_frames_of_a_moving_camera_stay_together_and_out_of_evaluation(store, tmp_path):
    video = {f"clip{step}": panned(step) for step in range(12)}
    samples, _ = read_samples(yolo_folder(tmp_path / "whole", {**video, "clip12": 2}), Params())
    assert len({sample.group for sample in samples}) == 2

    import_photos(store, yolo_folder(tmp_path / "set", {f"train/clip{step}": panned(step) for step in range(0, 12, 2)}))
    late = import_photos(store, yolo_folder(tmp_path / "set", {"test/clip5": panned(5), "test/clip99": 2}))
    (problem,) = late.report.problems
    assert problem.startswith("set/images/test/clip5.jpg") and "left out of evaluation" in problem


def test_twins_are_found_in_a_set_that_is_not_searched_pair_by_pair(monkeypatch):
    monkeypatch.setattr(twins, "LEAF", 32)
    originals = [photo(seed, (64, 48)) for seed in range(400)]
    copies = [encoded(ImageOps.mirror(image).resize((50, 40)), quality=30) for image in originals[:100]]
    thumbnails = [glance_at(content).thumbnail for content in (*map(encoded, originals), *copies)]
    assert sorted(twins.twin_pairs(thumbnails, 400)) == [(400 + index, index) for index in range(100)]


def test_a_copy_of_a_camera_frame_joins_its_split_or_is_left_out(store, tmp_path):
    frame = store.frames.put(encoded(photo(1)))
    with store.write() as session:
        session.add(Frame(id=frame, width=200, height=100, origin="audit", group="north/gate/hour", split="test"))
    import_photos(store, yolo_folder(tmp_path / "plain", {"a": TWINS["mirrored"]}))
    assert versioned_splits(store) == ["test"]
    late = import_photos(store, yolo_folder(tmp_path / "set", {"train/a": TWINS["resized"], "val/b": 2}))
    assert f"set/images/train/a.jpg: a twin of camera frame {frame[:12]}" in late.report.problems[-1]
    assert "train" not in versioned_splits(store)
