import csv
import json
import re
from dataclasses import replace

import pytest

from pipeline.core.detections import HEAD, HELMET
from pipeline.core.images import decode_image, encode_jpeg
from pipeline.core.samples import Location
from pipeline.core.settings.params import Params
from pipeline.core.settings.runtime import FleetRuntime
from pipeline.evaluation.stages import Contest, gate_bundles, sweep_bundle
from pipeline.evaluation.verdict import Verdict
from pipeline.inference.bundle import Bundle
from tests.support.bundles import colour_bundle, scene
from tests.support.coco import sample


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """Each frame has a bright head, a head that may be dim, a helmet, and something reddish that is not a head."""
    folder, made = tmp_path_factory.mktemp("frames"), []
    for number in range(80):
        squares = (HEAD, 1, 1, 0.9), (HEAD, 4, 2, 0.4 if number % 2 else 0.8), (HELMET, 7, 3, 0.9), (HEAD, 2, 4, 0.2)
        pixels, truth = scene(*squares, seed=number)
        path = folder / f"{number}.jpg"
        path.write_bytes(encode_jpeg(pixels))
        made.append(sample(truth[:3], number, plant="north", location=Location(path)))
    return made


def test_swept_thresholds_do_at_the_gate_what_the_sweep_said(samples, tmp_path):
    old = colour_bundle(tmp_path / "old")
    new = sweep_bundle(old, samples, Params(), tmp_path / "new", tmp_path / "sweep")
    metrics = json.loads((tmp_path / "sweep/metrics.json").read_text())
    assert Bundle.open(tmp_path / "new").id == new.id != old.id
    assert 0.2 < new.manifest.thresholds.confidence[HEAD] == metrics["head_confidence"] < 0.4
    assert (metrics["head_recall"], metrics["false_alarms_per_frame"], metrics["provisional"]) == (1, 0, 0)
    curve = list(csv.DictReader((tmp_path / "sweep/precision_recall.csv").read_text().splitlines()))
    assert {row["recall"] for row in curve if row["class"] == HEAD} == {"1.0", "0.5", "0.0", "0.75"}

    (verdict,) = gate_bundles([Contest("gate", new, old)], samples, Params(), tmp_path)
    assert verdict.verdict == "pass"
    assert (verdict.before.head_recall, verdict.after.head_recall, verdict.after.false_alarms_per_frame) == (0.75, 1, 0)
    assert Verdict.read(tmp_path / "gate") == verdict
    page = (tmp_path / "gate/report.html").read_text()
    assert page.index("Head recall rose") < page.index("Recall by slice") < page.index("What got better")
    assert {source[:22] for source in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:image/jpeg;base64"}


def test_a_blind_model_fails(samples, tmp_path):
    blind, seeing = colour_bundle(tmp_path / "blind", gain=0), colour_bundle(tmp_path / "seeing")
    assert gate_bundles([Contest("default", blind, seeing)], samples, Params(), tmp_path)[0].verdict == "fail"


@pytest.mark.parametrize("count", [0, 1])
def test_next_to_no_data_gives_provisional_thresholds_and_no_pass(samples, count, tmp_path):
    old, earlier = colour_bundle(tmp_path / "old", gain=0), colour_bundle(tmp_path / "earlier", gain=0.5)
    new = sweep_bundle(colour_bundle(tmp_path / "raw"), samples[:count], Params(), tmp_path / "new", tmp_path)
    assert new.manifest.thresholds.provisional
    assert decode_image((tmp_path / "heat_map.png").read_bytes()).any()
    (verdict,) = gate_bundles([Contest("default", new, old, earlier)], samples[:count], Params(), tmp_path)
    assert (verdict.verdict, verdict.earlier) == ("inconclusive", earlier.id)


def test_each_frame_is_judged_at_its_plants_thresholds(samples, tmp_path):
    old = colour_bundle(tmp_path / "old")
    own = old.manifest.thresholds.model_copy(update={"plants": {"north": {HEAD: 0.3}}})
    mixed = [replace(one, plant="south") for one in samples[:4]] + samples[4:8]
    contest = Contest("default", old.with_thresholds(own, tmp_path / "new"), old)
    (verdict,) = gate_bundles([contest], mixed, Params(), tmp_path)
    assert {one.name: one.after for one in verdict.slices if one.kind == "plant"} == {"north": 1, "south": 0.75}


def test_fleets_share_one_run_of_a_bundle_and_keep_their_own_frame_rates(samples, tmp_path):
    old, new = colour_bundle(tmp_path / "old"), colour_bundle(tmp_path / "new", confidence=0.3)
    hurried = Contest("hurried", new, old, devices=FleetRuntime(frames_per_second=1e6))
    calm, rushed = gate_bundles([Contest("calm", new, old), hurried], samples[:40], Params(), tmp_path)
    assert calm.after == rushed.after, "two runs would differ in latency"
    assert calm.verdict == "pass" != rushed.verdict
    assert "over the budget of 0.001" in rushed.reasons[0]
