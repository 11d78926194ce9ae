import errno
import os

import pytest
import torch

from pipeline.core.errors import UserError
from pipeline.core.settings.params import Params
from pipeline.core.settings.presets import overlay
from pipeline.inference.starter import STARTER_WEIGHTS
from pipeline.models.weights import open_model
from pipeline.training import job, loop
from tests.support.samples import square_samples


class Killed(BaseException):
    pass


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return square_samples(tmp_path_factory.mktemp("photos"))


def train(samples, folder, changes=None, warm_start=STARTER_WEIGHTS, **options):
    params = Params.model_validate(overlay({"train": {"steps": 4, "batch": 2, "crop": 96}}, changes or {}))
    places = {"weights": folder / "weights", "reports": folder / "reports", "checkpoints": folder / "checkpoints"}
    return job.train_weights(samples, params, warm_start=warm_start, **places, **options)


def kill_halfway(done, total):
    if done >= 0.5:
        raise Killed


def test_a_killed_run_resumes_to_the_same_bytes(samples, tmp_path, monkeypatch):
    whole = train(samples, tmp_path / "whole")
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(Killed):
        train(samples, tmp_path, progress=kill_halfway)
    seen = []
    assert train(samples, tmp_path, progress=lambda done, total: seen.append(done)).lineage == whole.lineage
    assert seen == [0.75, 1]
    assert train(samples, tmp_path, progress=kill_halfway).lineage == whole.lineage, "a finished run trained again"


def test_a_checkpoint_of_other_settings_is_not_resumed(samples, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(Killed):
        train(samples, tmp_path, progress=kill_halfway)
    seen = []
    train(samples, tmp_path, {"train": {"seed": 1}}, progress=lambda done, total: seen.append(done))
    assert len(seen) == 4


def test_a_full_disk_is_named_and_the_last_checkpoint_stays(samples, tmp_path, monkeypatch):
    def no_space(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(UserError, match="No space left"):
        train(samples, tmp_path, progress=lambda *_: monkeypatch.setattr(os, "fsync", no_space))
    (checkpoint,) = (tmp_path / "checkpoints").iterdir()
    assert torch.load(checkpoint)["budget"]["step"] == 1


def test_a_diverging_run_stops_with_the_cause(samples, tmp_path):
    with pytest.raises(UserError, match="stopped being finite"):
        train(samples, tmp_path, {"train": {"learning_rate": 1e30}})
    assert not (tmp_path / "weights").exists()


def test_val_picks_the_checkpoint(samples, tmp_path, monkeypatch):
    halfway = train(samples, tmp_path / "halfway", {"train": {"steps": 2, "horizon": 4}})
    scores = iter([0.9, 0.2])
    monkeypatch.setattr(job, "_validate", lambda *_: next(scores))
    assert train(samples, tmp_path, {"train": {"validate_every": 2}}).lineage.weights == halfway.lineage.weights


def test_frozen_stages_stay_as_they_were(samples, tmp_path):
    train(samples, tmp_path, {"train": {"cross_iteration": {"history": 3, "burn_in": 2}}})
    before, after = (open_model(path).state_dict() for path in (STARTER_WEIGHTS, tmp_path / "weights"))
    changed = {
        name.split(".")[2] for name in before if "backbone" in name and not torch.equal(before[name], after[name])
    }
    assert changed == {"3", "4", "5"}
    assert all(torch.equal(before[name], after[name]) for name in before if "conv_dw" in name)


def test_no_train_boxes_is_a_clear_error(samples, tmp_path):
    with pytest.raises(UserError, match="No train frame"):
        train([sample for sample in samples if sample.split == "val"], tmp_path)


def test_a_paused_run_ends_with_the_same_bytes(samples, tmp_path):
    changes = {"train": {"frozen_half": True, "thawed_rate": 0.1}}
    paused = train(samples, tmp_path, changes, until=0.5)
    before, after = (open_model(path).backbone.state_dict() for path in (STARTER_WEIGHTS, tmp_path / "weights"))
    assert paused.lineage.steps == 2
    assert all(torch.equal(before[name], after[name]) for name in before), "the backbone did not wait"
    assert train(samples, tmp_path, changes).lineage == train(samples, tmp_path / "whole", changes).lineage
    after = open_model(tmp_path / "weights").backbone.state_dict()
    assert not all(torch.equal(before[name], after[name]) for name in before), "the backbone never trained"
