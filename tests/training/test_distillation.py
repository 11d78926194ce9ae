from dataclasses import replace

import pytest
import torch
from PIL import Image

from pipeline.app.unlabelled import read_unlabelled
from pipeline.core.detections import Detections
from pipeline.core.errors import UserError
from pipeline.core.samples import Location
from pipeline.core.settings.params import Params
from pipeline.models.assignment import PictureTruth, Targets
from pipeline.models.networks import build_network
from pipeline.models.weights import save_weights
from pipeline.training.distillation import Teacher, hash_teacher
from pipeline.training.hardware import Team
from tests.support.samples import square_samples
from tests.support.yards import yard

PARAMS = Params(preset="edge-nano", model={"backbone": "csp-darknet", "width": 8})


def teacher_saying(head_logit, folder):
    """It sees a bare head in a 32 px box around every finest location, and numbers its classes the other way round."""
    model = build_network(PARAMS.model, ("head", "helmet"))
    for head in (model.class_head, model.box_head):
        head.output.weight.data.zero_()
    model.class_head.output.bias.data[0] = head_logit
    save_weights(model, folder / "teacher")
    return Teacher(folder / "teacher", PARAMS, Team(torch.device("cpu")))


@pytest.mark.parametrize(("logit", "labels"), [(2, {"head"}), (-1, {"unsure"}), (-4, set())])
def test_teacher_labels_are_marked_and_cannot_enter_val_or_test(logit, labels, tmp_path):
    frame = replace(square_samples(tmp_path, count=1)[0], truth=Detections.of(), covers=())
    labelled = teacher_saying(logit, tmp_path).label(frame)
    assert (set(labelled.truth.labels), labelled.model_labelled, labelled.covers) == (labels, True, PARAMS.classes)
    for split in ("val", "test"):
        with pytest.raises(ValueError, match="model-labelled"):
            replace(labelled, split=split)


@pytest.mark.parametrize(("logit", "true_class", "taught"), [(2, 1, True), (2, 0, False), (-4, 1, False)])
def test_the_student_learns_neither_false_alarms_nor_misses(logit, true_class, taught, tmp_path):
    images = torch.randint(255, (2, 64, 64, 3))
    student = build_network(PARAMS.model, PARAMS.classes)(images)
    truth = Targets.of([PictureTruth([[4, 4, 36, 36]], [true_class])] * 2, 2)
    loss = teacher_saying(logit, tmp_path).loss(images, student, truth)
    (gradient,) = torch.autograd.grad(loss, student.logits)
    raised = student.anchors[gradient[0, :, 1] < 0, :2].tolist()
    assert raised == ([[20, 12], [12, 20], [20, 20], [28, 20], [20, 28]] if taught else [])


def test_a_yolo_cannot_teach(tmp_path):
    save_weights(build_network(Params(preset="yolov5", phi=0).model, PARAMS.classes), tmp_path / "yolo")
    with pytest.raises(UserError, match="cannot teach"):
        hash_teacher(tmp_path / "yolo", PARAMS)


def test_an_unlabelled_twin_of_a_val_photo_is_left_out(tmp_path):
    (tmp_path / "spare").mkdir()
    Image.fromarray(yard(0)).save(tmp_path / "val.png")
    Image.fromarray(yard(0)).resize((400, 225)).save(tmp_path / "spare/copy.jpg")
    Image.fromarray(yard(1)).save(tmp_path / "spare/other.jpg")
    (tmp_path / "spare/broken.jpg").write_bytes(b"nothing")
    val = replace(square_samples(tmp_path, count=1)[0], split="val", location=Location(tmp_path / "val.png"))
    frames, problems = read_unlabelled(tmp_path / "spare", [val], PARAMS)
    assert [(frame.location.path.name, frame.split) for frame in frames] == [("other.jpg", "train")]
    assert len(problems) == 2
