import json
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from pipeline.core.detections import Detections
from pipeline.core.errors import UserError
from pipeline.core.samples import Sample
from pipeline.core.settings.params import Params
from pipeline.datasets.formats import archive
from pipeline.datasets.formats.read import read_samples
from pipeline.datasets.formats.write import WRITERS, image_path
from tests.support.photos import BOX, encoded, photo, write_files


def read(folder, files):
    samples, report = read_samples(write_files(folder, files), Params())
    return {s.location.path.stem: [(r["label"], r["box"]) for r in s.truth.to_rows()] for s in samples}, report


def voc(*objects, filename="wrong.jpg", size=(0, 0)):
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    things = "".join(f"<object><name>{n}</name><bndbox>{corners.format(*box)}</bndbox></object>" for n, box in objects)
    header = f"<filename>{filename}</filename><path>D:\\set\\{filename}</path>"
    return f"<annotation>{header}<size><width>{size[0]}</width><height>{size[1]}</height></size>{things}</annotation>"


def coco(images, annotations):
    categories = [{"id": 0, "name": "head"}, {"id": 7, "name": "person"}]
    listed = [{"id": number, "file_name": name} for number, name in enumerate(images)]
    return json.dumps({"images": listed, "annotations": annotations, "categories": categories})


def annotation(*values, **extra):
    return {
        "result": [{"type": "rectanglelabels", "value": {"rectanglelabels": ["head"], **v}} for v in values],
        **extra,
    }


REGION = {"x": 20, "y": 30, "width": 10, "height": 40}
XYWH = [40, 30, 20, 40]


def test_voc_with_a_windows_path_a_wrong_name_no_size_and_decimals(tmp_path):
    files = {"JPEGImages/a.jpg": 1, "JPEGImages/b.jpg": 2, "JPEGImages/c.jpg": 3, "Annotations/c.xml": "<annotation>"}
    files["Annotations/a.xml"] = voc(("hat", [40.5, 30, 60, 70]), ("person", BOX), ("dog", BOX))
    files["Annotations/renamed.xml"] = voc(filename="b.jpg")
    files["Annotations/orphan.xml"] = voc(("hat", BOX), filename="a.jpg")
    labels, report = read(tmp_path, files)
    assert labels == {"a": [("helmet", [40.5, 30, 60, 70]), ("head", BOX)], "b": []}
    assert (report.ignored, report.unlabelled) == ({"dog": 1}, 0)
    assert [problem.split(":")[0] for problem in report.problems] == ["Annotations/c.xml", "Annotations/orphan.xml"]


def test_labels_drawn_at_another_size_are_refused(tmp_path):
    with pytest.raises(UserError, match="it is 200x100 but was labelled at 400x200"):
        read(tmp_path, {"a.jpg": 1, "a.xml": voc(("head", BOX), size=(400, 200))})


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_from_a_tool_that_ignored_exif_turn_with_the_image(tmp_path, orientation):
    stored, exif = Image.new("RGB", (200, 100)), Image.Exif()
    stored.paste("white", (16, 8, 48, 24))
    exif[274] = orientation
    files = {"a.jpg": encoded(stored, exif=exif), "a.xml": voc(("head", (16, 8, 48, 24)), size=(200, 100))}
    (sample,), _ = read_samples(write_files(tmp_path, files), Params())
    assert sample.truth.boxes.tolist() == [list(Image.fromarray(sample.pixels()[..., 0] > 128).getbbox())]


def test_coco_with_id_zero_crowds_and_a_bad_image(tmp_path):
    annotations = [
        {"id": 0, "image_id": 0, "category_id": 0, "bbox": XYWH},
        {"image_id": "0", "category_id": 0, "bbox": XYWH, "iscrowd": 1},
        {"image_id": 0, "category_id": 7, "bbox": XYWH, "iscrowd": 1},
        {"image_id": 2, "category_id": 3, "bbox": XYWH},
    ]
    document = coco(["C:\\photos\\a.jpg", "b.jpg", "c.jpg", "../outside.jpg"], annotations)
    write_files(tmp_path, {"outside.jpg": 9})
    labels, report = read(tmp_path / "set", {"a.jpg": 1, "b.jpg": 2, "c.jpg": 3, "labels.json": "\ufeff" + document})
    assert labels == {"a": [("head", BOX), ("unsure", BOX)], "b": []}
    assert "image 2: category 3 has no name" in report.problems[0] and "is missing" in report.problems[1]


def test_coco_files_find_the_namesakes_of_their_own_split(tmp_path):
    files = {"train2017/1.jpg": 1, "val2017/1.jpg": 2, "annotations/instances_train2017.json": coco(["1.jpg"], [])}
    files["annotations/instances_val2017.json"] = coco(["1.jpg"], [{"image_id": 0, "category_id": 0, "bbox": XYWH}])
    write_files(tmp_path, files)
    assert [(s.split, len(s.truth)) for s in read_samples(tmp_path, Params())[0]] == [("train", 0), ("val", 1)]
    assert [s.split for s in read_samples(tmp_path / "annotations/instances_val2017.json", Params())[0]] == ["val"]


def test_every_cvat_shape_gives_its_upright_box(tmp_path):
    shapes = """<box label="head" xtl="40" ytl="30" xbr="60" ybr="70"/><tag label="night"/>
        <box label="head" xtl="30" ytl="40" xbr="70" ybr="60" rotation="90"/>
        <polygon label="head" points="40,30;60,35;50,70"/><ellipse label="head" cx="50" cy="50" rx="10" ry="20"/>"""
    document = f'<annotations><image id="0" name="a.jpg" width="200" height="100">{shapes}</image></annotations>'
    assert read(tmp_path, {"images/a.jpg": 1, "annotations.xml": document})[0] == {"a": [("head", BOX)] * 4}


def test_label_studio_rotation_skips_and_disagreements(tmp_path):
    rotated = {"x": 20, "y": 20, "width": 30, "height": 20, "rotation": 90}
    tasks = {
        "/data/upload/3/0a1b2c3d-turned.jpg": [annotation(rotated)],
        "/data/local-files/?d=set/two%20views.jpg": [annotation(REGION, updated_at="2"), annotation(updated_at="1")],
        "s3://bucket/skipped.jpg": [annotation(REGION, was_cancelled=True)],
        "/empty": [annotation()],
    }
    document = [{"id": n, "data": {"image": url}, "annotations": a} for n, (url, a) in enumerate(tasks.items())]
    images = {"turned.jpg": photo(1, (1000, 500)), "two views.jpg": 2, "skipped.jpg": 3, "empty.jpg": 4}
    labels, report = read(tmp_path, {**images, "export.json": json.dumps(document)})
    assert labels == {"turned": [("head", [100, 100, 200, 400])], "two views": [("head", BOX)], "empty": []}
    assert report.unlabelled == 1
    assert "task 1: its 2 annotations disagree" in report.problems[0]


def test_label_studio_json_min_with_a_polygon(tmp_path):
    polygon = {"points": [[20, 30], [30, 40], [25, 70]], "polygonlabels": ["helmet"]}
    task = {"image": "/a.jpg", "annotation_id": 1, "label": [{**REGION, "rectanglelabels": ["head"]}, polygon]}
    assert read(tmp_path, {"a.jpg": 1, "min.json": json.dumps([task])})[0] == {"a": [("head", BOX), ("helmet", BOX)]}


@pytest.mark.parametrize(
    "content", ["[" * 100_000, "{", '{"images": 1, "annotations": 2}', '[{"data": {}, "annotations": 3}]'], ids=range(4)
)
def test_malformed_json_is_named_while_the_rest_is_read(tmp_path, content):
    labels, report = read(tmp_path, {"a.jpg": 1, "a.xml": voc(("head", BOX)), "bad.json": content})
    assert list(labels) == ["a"] and report.problems[0].startswith("bad.json: ")


def test_a_zip_writes_only_inside_its_folder_and_within_limits(tmp_path, monkeypatch):
    path, scratch = tmp_path / "set.zip", tmp_path / "deep" / "scratch"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("../../escaped.txt", " " * 10**6)
    with archive.unpacked(path, scratch) as folder:
        assert list(tmp_path.rglob("escaped.txt")) == [folder / "escaped.txt"]
    assert not scratch.exists()
    monkeypatch.setattr(archive, "_SMALL_BYTES", 1000)
    with pytest.raises(UserError, match="times its size"), archive.unpacked(path, scratch):
        pass
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(UserError, match="not a whole zip"), archive.unpacked(path, scratch):
        pass


@st.composite
def scenes(draw):
    width, height = draw(st.integers(8, 900)), draw(st.integers(8, 300))
    rows = []
    for label in draw(st.lists(st.sampled_from(["head", "helmet", "unsure"]), max_size=4)):
        left, top = draw(st.floats(0, width - 1)), draw(st.floats(0, height - 1))
        right, bottom = draw(st.floats(left + 0.5, width)), draw(st.floats(top + 0.5, height))
        rows.append({"label": label, "box": [left, top, right, bottom]})
    labels = {"truth": Detections.from_rows(rows), "covers": ("helmet", "head")}
    split = draw(st.sampled_from(["train", "val", "test"]))
    return Sample(frame="a", width=width, height=height, split=split, group="g", **labels)


@pytest.mark.parametrize(("name", "tolerance"), [("coco", 0.02), ("yolo", 0.02), ("voc", 1)])
@given(scene=scenes())
def test_round_trips(name, tolerance, scene):
    with tempfile.TemporaryDirectory() as scratch:
        folder = write_files(Path(scratch), {image_path(scene): photo(1, (scene.width, scene.height))})
        WRITERS[name]([scene], ["helmet", "head", "unsure"], folder)
        (back,), report = read_samples(folder, Params())
    assert (back.split, back.covers, report.problems) == (scene.split, scene.covers, [])
    assert back.truth.labels.tolist() == scene.truth.labels.tolist()
    assert np.allclose(back.truth.boxes, scene.truth.boxes, atol=tolerance)
