import json

import pytest

from pipeline.core.detections import HEAD, HELMET, Detections
from pipeline.core.errors import UserError
from pipeline.core.settings.params import Params
from pipeline.datasets.formats.write import write_coco
from pipeline.evaluation.coco import read_comparison
from pipeline.evaluation.metrics import average_precision
from tests.support.coco import sample

ON_THE_HEAD = {"image_id": 7, "category_id": 0, "bbox": [0, 0, 20, 20], "score": 0.5}
IN_THE_CROWD = ON_THE_HEAD | {"bbox": [110, 110, 20, 20], "score": 0.9}
TRUTH = {
    "images": [{"id": 7}],
    "categories": [{"id": 0, "name": "NO-Hardhat"}, {"id": 1, "name": "Hard Hat"}, {"id": 2, "name": "cone"}],
    "annotations": [{"id": 0, "image_id": 7, "category_id": 0, "bbox": [0, 0, 20, 20]}],
}


@pytest.fixture
def read(tmp_path):
    def read_files(results, encoding="utf-8", **changes):
        paths = tmp_path / "truth.json", tmp_path / "results.json"
        for path, content in zip(paths, (TRUTH | changes, results), strict=True):
            path.write_text(content if isinstance(content, str) else json.dumps(content), encoding=encoding)
        return read_comparison(paths[0], paths[1:], Params())

    return read_files


def head_ap50(files):
    return average_precision(files.samples, files.results[0], files.classes).classes[HEAD].ap50


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "results",
    [
        [ON_THE_HEAD],
        [ON_THE_HEAD | {"image_id": "7", "category_id": 0.0}],
        {"categories": [{"id": 1, "name": "head"}], "annotations": [ON_THE_HEAD | {"category_id": 1}]},
    ],
)
def test_classes_go_by_name_and_annotation_zero_is_scored(read, results, encoding):
    assert head_ap50(read(results, encoding)) == 1


@pytest.mark.parametrize(("category", "expected"), [(0, 1), (1, 0.5)])
def test_a_crowd_excuses_boxes_of_its_own_class_only(read, category, expected):
    crowd = {"image_id": 7, "category_id": category, "bbox": [100, 100, 90, 90], "iscrowd": 1}
    assert head_ap50(read([ON_THE_HEAD, IN_THE_CROWD], annotations=[*TRUTH["annotations"], crowd])) == expected


def test_another_category_is_scored_if_the_detector_reports_it_and_otherwise_counted(read):
    cone = ON_THE_HEAD | {"category_id": 2}
    unreported, reported = read([], annotations=[cone]), read([cone], annotations=[cone])
    assert (unreported.classes, unreported.ignored) == ((HELMET, HEAD), {"cone": 1})
    assert (reported.classes, reported.ignored) == ((HELMET, HEAD, "cone"), {})


def test_without_a_group_a_cameras_frames_are_one(read):
    images = [{"id": 7, "camera": "gate"}, {"id": 8, "camera": "gate "}, {"id": 9, "camera": "gate", "group": 0}]
    assert [one.group for one in read([], images=images).samples] == ["camera gate", "camera gate", "0"]


@pytest.mark.parametrize(
    ("results", "changes", "words"),
    [
        ("[{", {}, "not valid JSON"),
        ("[" * 100_000, {}, "not valid JSON"),
        ([ON_THE_HEAD | {"image_id": 8}], {}, "image 8"),
        ([ON_THE_HEAD | {"category_id": 3}], {}, r"category 3; renumber to match 0 \(head\)"),
        ([ON_THE_HEAD | {"score": 87}], {}, "0.score"),
        ([ON_THE_HEAD | {"bbox": [0, 0, float("nan"), 1]}], {}, "0.bbox"),
        ([ON_THE_HEAD] * 30_001, {}, "over 30,000 boxes"),
        (TRUTH, {}, "score: Field required"),
        ([], {"images": [{"id": 7}, {"id": 7}]}, "2 images have the id 7"),
        ([], {"categories": [{"id": 0, "name": "kopf"}]}, "aliases"),
    ],
    ids=range(10),
)
def test_a_bad_file_is_refused_with_the_cause(read, results, changes, words):
    with pytest.raises(UserError, match=words):
        read(results, **changes)


def test_an_export_keeps_what_weighs_a_frame_in_the_gate(tmp_path):
    frames = [sample(Detections.of(), 0, drill=True), sample(Detections.of(), 1, probability=0.25)]
    write_coco(frames, (HELMET, HEAD), tmp_path)
    read = read_comparison(tmp_path / "annotations.json", [], Params()).samples
    assert [(one.drill, one.probability) for one in read] == [(True, 1), (False, 0.25)]
