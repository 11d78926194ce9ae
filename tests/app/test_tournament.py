import json

import pytest
import yaml
from mlflow import MlflowClient

from pipeline.app import stages
from pipeline.app.entrants import Entrant, read_entrants
from pipeline.app.layout import CHECKPOINTS_VARIABLE, INCUMBENTS, UNLABELLED
from pipeline.app.retrain_inputs import record_inputs
from pipeline.app.starts import choose_teacher, choose_warm_start
from pipeline.app.tournament import Tournament
from pipeline.app.workspaces import create_workspace
from pipeline.core.files import hash_file
from pipeline.core.workspace import Workspace
from pipeline.datasets.importing import import_photos
from pipeline.datasets.repository import checkout
from pipeline.inference.starter import STARTER_WEIGHTS
from pipeline.release.entrant_runs import EXPERIMENT
from pipeline.services.addresses import client_environment, endpoint
from pipeline.store.store import Store
from pipeline.store.tables.frames import Frame
from pipeline.store.tables.models import Fleet
from tests.support.bundles import colour_bundle
from tests.support.photos import encoded, photo, yolo_folder

TINY = {"preset": "edge-nano", "model": {"backbone": "csp-darknet", "width": 8}}
VARIANTS = {"a": TINY, "b": TINY | {"train": {"seed": 1}}, "wild": TINY | {"train": {"learning_rate": 1e30}}}


class Killed(BaseException):
    pass


def test_a_killed_tournament_goes_on_and_only_its_winner_is_built(servers, tmp_path, monkeypatch):
    for name, value in client_environment(servers).items():
        monkeypatch.setenv(name, value)
    root = create_workspace(tmp_path / "site").root
    written = yaml.safe_load((root / "params.yaml").read_text()) | {
        "train": {"steps": 4, "batch": 2, "crop": 64},
        "tournament": {"presets": [], "variants": VARIANTS, "minutes": None, "cuts": [0.5]},
    }
    (root / "params.yaml").write_text(yaml.safe_dump(written))
    (root / "site.yaml").write_text("{fleets: [yard, toy], runtimes: {toy: {frames_per_second: 1000000}}}")
    store = Store(Workspace(root))
    import_photos(store, yolo_folder(tmp_path / "photos", {"train/0": 0, "train/1": 1, "val/2": 2, "test/3": 3}))
    spare = {split: store.frames.put(encoded(photo(seed))) for seed, split in enumerate(("train", "val"), 4)}
    with store.write() as session:
        for split, frame in spare.items():
            session.add(Frame(id=frame, width=200, height=100, origin="audit", group=split, split=split))
    inputs, train, rounds, weights = record_inputs(store), Entrant.train, [], {}

    def watched(entrant, samples, dataset, folder, checkpoints, until, progress):
        assert {sample.split for sample in samples} == {"train", "val"}
        rounds.append((entrant.name, until))
        if len(rounds) == 4:
            raise Killed
        bundle = train(entrant, samples, dataset, folder, checkpoints, until, progress)
        weights[entrant.name] = bundle.manifest.lineage.weights
        return bundle

    monkeypatch.setattr(Entrant, "train", watched)
    with pytest.raises(Killed):
        Tournament(store, inputs).play()
    contest = Tournament(store, inputs)
    standings = contest.play()
    (winner,) = standings.alive
    assert rounds == [("a", 0.5), ("b", 0.5), ("wild", 0.5), (winner, 1), (winner, 1)]

    def build(commit):
        checkout(store.workspace, commit, folder := tmp_path / "checkout")
        monkeypatch.chdir(folder)
        monkeypatch.setenv(CHECKPOINTS_VARIABLE, str(store.workspace.state / "runs/checkpoints"))
        stages.train(Workspace(folder), lambda *_: pytest.fail("the winner trained again"))
        lineage = json.loads(stages.LINEAGE.read_bytes())
        assert (lineage["weights"], lineage["teacher"]) == (weights[winner], hash_file(STARTER_WEIGHTS))
        assert [record["frame"] for record in json.loads(UNLABELLED.read_bytes())] == [spare["train"]]
        return {"commit": commit, "fleets": {fleet.name: {"judged": True} for fleet in INCUMBENTS.iterdir()}}

    fleets = contest.judge(standings, build)["fleets"]
    assert (fleets["yard"]["winner"], fleets["yard"]["judged"], fleets["toy"]["winner"]) == (winner, True, None)
    assert [fleet.name for fleet in INCUMBENTS.iterdir()] == ["yard"]
    assert yaml.safe_load((root / "params.yaml").read_text()) == written

    client = MlflowClient(endpoint(servers, "mlflow").url)
    runs = client.search_runs([client.get_experiment_by_name(EXPERIMENT).experiment_id])
    assert sorted((run.data.tags["outcome"][:7], run.info.status, "val.ap50" in run.data.metrics) for run in runs) == [
        ("dropped", "FINISHED", True),
        ("failed:", "FAILED", False),
        ("won yar", "FINISHED", True),
    ]


def test_entrants_share_the_budget_and_only_the_file_s_own_preset_takes_its_model(tmp_path):
    rules = {"presets": ["cross-d1", "yolov5"], "variants": {"d0": {"phi": 0}}, "minutes": 7}
    (tmp_path / "params.yaml").write_text(yaml.safe_dump({"model": {"depth": 5}, "tournament": rules}))
    entered = [one.params for one in read_entrants(tmp_path / "params.yaml").values()]
    assert [(one.phi, one.model.depth, one.train.minutes) for one in entered] == [(1, 5, 7), (1, 1, 7), (0, 5, 7)]


def test_each_preset_starts_from_its_own_champion_and_learns_from_the_flagship(store, tmp_path):
    def add(preset):
        (file := tmp_path / f"{preset}.weights").write_text(preset)
        bundle = colour_bundle(tmp_path / preset, dataset="old")
        bundle = bundle.derive(bundle.folder, {}, lineage=bundle.manifest.lineage.model_copy(update={"preset": preset}))
        store.add_model(bundle, file)
        return bundle.id, hash_file(file)

    (_, flagship), (nano, nano_weights) = add("cross-d1"), add("edge-nano")
    with store.write() as session:
        session.get(Fleet, "default").champion = nano
    assert choose_warm_start(store, "new", "edge-nano") == nano_weights
    assert choose_warm_start(store, "new", "cross-d1") == hash_file(STARTER_WEIGHTS)
    assert choose_teacher(store, "new", "edge-nano") == flagship
