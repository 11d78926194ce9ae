import os
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import BaseModel

from pipeline.app.workspaces import TEMPLATES
from pipeline.core.errors import UserError
from pipeline.core.settings.base import read_settings
from pipeline.core.settings.params import Params
from pipeline.core.settings.site import Site


def read(tmp_path, text, model=Params):
    (tmp_path / "settings.yaml").write_text(text)
    return read_settings(tmp_path / "settings.yaml", model)


def test_the_templates_state_the_defaults():
    assert read_settings(TEMPLATES / "params.yaml", Params) == Params()
    assert read_settings(TEMPLATES / "site.yaml", Site) == Site()


def test_the_file_wins_over_its_preset(tmp_path):
    params = read(tmp_path, "preset: cross-d1-paper\nmodel:\ntrain: {ghm: {bins: 10}, batch: 4}")
    assert (params.train.batch, params.train.ghm.bins, params.train.ghm.exponent) == (4, 10, 1)
    assert params.model.activation == "mish"


@pytest.mark.parametrize(
    ("phi", "expected"),
    [(0, ("b0", 64, 2, 3, 512)), (1, ("b1", 88, 3, 3, 640)), (3, ("b3", 160, 5, 4, 896)), (7, ("b6", 384, 8, 5, 1408))],
)
def test_compound_scaling(phi, expected):
    params = Params(phi=phi)
    model = params.model
    assert (model.backbone[16:18], model.width, model.depth, model.head_depth, params.preprocessing.size) == expected


@pytest.mark.parametrize(
    ("text", "model", "message"),
    [
        ("train: {stpes: 5}", Params, r"train\.stpes"),
        ("preset: yolo", Params, "choose from cross-d1"),
        ("classes: [helmet]", Params, "must hold `head`"),
        ("train: [", Params, "not valid YAML"),
        ("- a list", Params, "key: value"),
        ("train: {steps: 5}\ntrain: {seed: 1}", Params, "duplicate key"),
        ("cameras: [{name: a, plant: north, url: x}]", Site, "add that under `plants`"),
        ("schedules: {harvest: every minute}", Site, r"schedules\.harvest"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, model, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text, model)


def keys(model):
    for name, field in model.model_fields.items():
        yield name
        if isinstance(field.default, BaseModel):
            yield from keys(type(field.default))


def test_every_setting_is_documented():
    manual = (Path(__file__).parents[2] / "docs" / "settings.md").read_text()
    assert [key for key in (*keys(Params), *keys(Site)) if f"{key}`" not in manual] == []


def test_importing_the_package_switches_telemetry_off_for_children_too():
    code = "import os, pipeline; os.system('echo $DO_NOT_TRACK $ORT_DISABLE_TELEMETRY $MLFLOW_DISABLE_TELEMETRY')"
    assert subprocess.check_output([sys.executable, "-c", code], env={"PATH": os.defpath}, text=True) == "1 1 true\n"
