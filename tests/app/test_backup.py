"""Each restore is onto a clean folder."""

import json
import shutil
from datetime import timedelta
from importlib import import_module
from pkgutil import iter_modules

import pytest
from sqlalchemy import select

from pipeline.app.backup.journal import write_journals
from pipeline.app.backup.restoring import restore
from pipeline.app.backup.saving import back_up
from pipeline.app.backup.vault import Vault
from pipeline.app.forget import forget
from pipeline.app.forget_plan import Request, preview
from pipeline.core.errors import UserError
from pipeline.core.files import hash_bytes
from pipeline.core.messages import Token
from pipeline.core.workspace import Workspace
from pipeline.datasets.importing import import_photos
from pipeline.datasets.programs import git
from pipeline.datasets.versions import create_version, load_samples
from pipeline.edge.client import HubClient, RefusedError, enrol
from pipeline.edge.state import DeviceFolder
from pipeline.edge.updates import Updates
from pipeline.labeling.client import http_client
from pipeline.release import signing
from pipeline.release.audit import audit_log
from pipeline.release.decisions import approve
from pipeline.release.devices import create_enrolment, revoke
from pipeline.release.rollback import rollback
from pipeline.services.addresses import SERVERS, answers, endpoint
from pipeline.services.launch import launch
from pipeline.services.lifecycle import down
from pipeline.services.ports import choose_ports
from pipeline.store import tables
from pipeline.store.erased import is_erased
from pipeline.store.store import Store
from pipeline.store.tables.base import Base, now
from pipeline.store.tables.frames import Frame
from tests.support.labeling import HEAD_BOX, Desk, add_frame, regions
from tests.support.photos import contents, encoded, photo, yolo_folder
from tests.support.postgres import PASSWORD, postgres_server
from tests.support.releases import hub, releases, wait_for  # noqa: F401
from tests.support.s3 import BUCKET, KEY, SECRET, s3_server


@pytest.fixture
def vault(tmp_path):
    return tmp_path / "my backups"


def restored(vault, name="restored", **options):
    summary = restore(vault, vault.parent / name, **options)
    return Store(Workspace(vault.parent / name)), summary


def device(folder, token):
    """A function that polls once, and gives the model that the device then runs."""
    folder.mkdir()
    enrol(state := DeviceFolder(folder), Token.decode(token))
    identity = state.read().identity
    updates = Updates(state, identity, HubClient(identity.hub, identity.credential))
    return lambda: updates.check({state.read().current} - {None}) or state.read().current


def all_rows(store):
    for module in iter_modules(tables.__path__):
        import_module(f"{tables.__name__}.{module.name}")
    with store.read() as session:
        return {
            name: sorted(map(repr, session.execute(select(table, *(column.is_(None) for column in table.columns)))))
            for name, table in Base.metadata.tables.items()
            if name != "signed_metadata"
        }


def test_the_fleet_takes_updates_from_a_hub_restored_to_before_all_that_it_has_seen(hub, releases, vault, monkeypatch):  # noqa: F811
    early, stolen = (device(vault.parent / name, hub.token(name)) for name in ("early", "stolen"))
    good, bad = releases.ship(), releases.ship()
    approve(hub.store, releases.candidate(fleets=["north"]), "north", "ann", "")
    approve(hub.store, releases.candidate(), "default", "ann", "")
    back_up(hub.store, vault)
    rollback(hub.store, "ann", "It misses heads.", model=bad)
    signing.rotate_keys(hub.store, "ann")
    revoke(hub.store, "stolen", "ann")
    late = device(vault.parent / "late", hub.token("late"))
    assert early() == late() == good
    write_journals(hub.store)
    hub.stop()
    shutil.rmtree(hub.store.workspace.root)

    monkeypatch.setattr(signing.time, "time_ns", lambda: 10**18)  # the new machine's clock says 2001
    hub.store, summary = restored(vault)
    releases.store = hub.store
    hub.start()
    assert (summary["barred"], summary["champions"]["default"]) == ([bad], good)
    assert early() == late() == good
    assert releases.ship() == early() == late()
    with pytest.raises(RefusedError):
        stolen()


def test_a_rollout_that_was_under_way_waits_for_a_person(hub, releases, vault):  # noqa: F811
    hub.enrolled()
    approve(hub.store, releases.candidate(), "default", "ann", "")
    back_up(hub.store, vault)
    assert restored(vault)[1]["paused"] == ["default"]


def test_git_and_dvc_come_back_without_the_frame_that_was_erased_since(store, vault, tmp_path):
    import_photos(store, yolo_folder(tmp_path / "set", {"train/a": 1, "train/b": 2}))
    version, (gone, kept) = create_version(store), (encoded(photo(seed)) for seed in (1, 2))
    (store.workspace.root / "params.yaml").write_text("# not committed\n")
    back_up(store, vault)
    done = forget(store, Request(frozenset([hash_bytes(gone)])))
    assert any(f"Backups in {vault}: 1" in line for line in done["unreached"])
    shutil.rmtree(store.workspace.root)

    store, summary = restored(vault)
    root = store.workspace.root
    assert (summary["erasures"], summary["pending"]) == (1, [])
    assert not [name for name, content in contents(root).items() if gone[-300:] in content]
    assert [sample.location.read() for sample in load_samples(root / "data")[1]] == [kept]
    assert any(kept in content for content in contents(store.workspace.state / "dvc" / "remote").values())
    assert version.commit in git(root, "log", "--format=%H") and git(root, "status", "--porcelain") == ""
    assert (root / "params.yaml").read_text() == "# not committed\n"


def test_forget_says_when_a_restore_would_not_know_and_the_journal_catches_up(store, vault):
    frame, request = add_frame(store), Request(camera="gate", until=now())
    back_up(store, vault)
    unplugged = vault.rename(vault.with_name("unplugged"))
    assert any("would bring the frames back" in line for line in forget(store, request)["unreached"])
    unplugged.rename(vault)
    assert any("erases the frames again" in line for line in preview(store, request)["unreached"])
    write_journals(store)
    with (store := restored(vault)[0]).read() as session:
        assert session.get(Frame, frame) is None and not store.frames.has(frame)
        assert is_erased(session, "another", "gate", request.until - timedelta(hours=1))


def test_a_backup_adds_only_what_is_new_and_old_ones_go_only_after_a_whole_one(store, vault):
    first, frame = back_up(store, vault), add_frame(store)
    second = back_up(store, vault)
    assert second["added_bytes"] < first["added_bytes"] / 5
    assert not restored(vault, local=True)[0].workspace.state.joinpath("backups.json").exists()
    assert restore(vault, vault.parent / "older", first["backup"])["backup"] == first["backup"]
    store.frames.path(damaged := add_frame(store)).write_bytes(b"rot")
    third = back_up(store, vault, keep=1)
    assert third["deleted"] == [] and damaged in third["missing"][0]
    forget(store, Request(frozenset([frame, damaged])))
    assert len(back_up(store, vault, keep=1)["deleted"]) == 3 and frame not in Vault(vault).stored()


def test_nothing_is_overwritten_and_a_damaged_backup_leaves_no_workspace(store, vault, tmp_path):
    frame, root = add_frame(store), store.workspace.root
    for folder, cause in {root / "inner": "inside the workspace", tmp_path: "in use"}.items():
        with pytest.raises(UserError, match=cause):
            back_up(store, folder)
    back_up(store, vault)
    assert vault.stat().st_mode & 0o077 == 0
    for arguments, cause in {(vault, root): "not empty", (root, tmp_path / "new"): "no backup"}.items():
        with pytest.raises(UserError, match=cause):
            restore(*arguments)
    next(vault.glob(f"objects/*/{frame}")).write_bytes(b"rot")
    with pytest.raises(UserError, match="damaged"):
        restore(vault, tmp_path / "new")
    assert not any((tmp_path / "new").iterdir())
    store.workspace.secrets.update({"workspace-id": "another"})
    with pytest.raises(UserError, match="another workspace"):
        back_up(store, vault)


def test_postgresql_and_s3_go_to_new_ones_or_to_a_folder(workspace, vault, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    workspace.secrets.update({"PGPASSWORD": PASSWORD, "AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET})
    (tmp_path / "s3").mkdir()
    with postgres_server() as postgres, s3_server(tmp_path / "s3") as s3:
        for name, file in {"old": workspace.root / "site.yaml", "new": tmp_path / "site.yaml"}.items():
            storage = {"bucket": f"s3://{BUCKET}/{name}", "endpoint": s3.meta.endpoint_url}
            file.write_text(json.dumps({"services": {"catalog": postgres.new_database()}, "storage": storage}))
        old = Store(Workspace(workspace.root))
        frames = {add_frame(old), add_frame(old, predictions=None)}
        create_enrolment(old, "gate-1", "default", "http://127.0.0.1:1")
        back_up(old, vault)
        with pytest.raises(UserError, match="Name an empty one"):
            restore(vault, tmp_path / "moved")
        moved, alone = restored(vault, "moved", site=tmp_path / "site.yaml")[0], restored(vault, local=True)[0]
        assert (moved.engine.name, alone.engine.name) == ("postgresql", "sqlite")
        assert all_rows(old) == all_rows(moved) == all_rows(alone)
        assert moved.frames.in_bucket() == alone.frames.in_folder().keys() == frames
        revoke(moved, "gate-1", "ann")
        assert [entry["id"] for entry in audit_log(moved)] == [1, 2]


def test_label_studio_keeps_its_logins_and_unsynced_labels_and_still_shows_frames(servers, vault):
    desk = Desk(Store(servers), endpoint(servers, "label-studio"))
    [(frame, task)] = desk.queue()
    desk.submit(task, regions(HEAD_BOX))
    back_up(desk.store, vault)
    workspace = restored(vault)[0].workspace
    assert (workspace.state / "mlflow" / "mlflow.db").exists()
    (workspace.state / "ports.json").unlink()  # the first one still runs
    choose_ports(workspace, SERVERS)
    launch(workspace, "label-studio")
    try:
        wait_for(lambda: answers(workspace, "label-studio", 10), 300)
        desk = Desk(Store(workspace), server := endpoint(workspace, "label-studio"))
        desk.sync()
        assert [box["label"] for box in desk.labels()[frame].boxes] == ["head"]
        with http_client(server) as browser:
            address = desk.call("GET", f"/api/tasks/{task}/")["data"]["image"]
            assert hash_bytes(browser.get(address, headers=desk.http.headers).content) == frame
    finally:
        down(workspace)


def test_a_site_with_workers_restores_on_one_machine(store, vault, tmp_path):
    back_up(store, vault)
    services = {"catalog": "postgresql://127.0.0.1:1/x", "prefect": "http://127.0.0.1:1"}
    storage = {"bucket": "s3://frames", "endpoint": "http://127.0.0.1:1"}
    site = {"plants": {"a": {}}, "services": services, "storage": storage, "workers": {"plants": ["a"]}}
    (tmp_path / "site.yaml").write_text(json.dumps(site))
    settings = restored(vault, site=tmp_path / "site.yaml", local=True)[0].workspace.site
    assert (list(settings.plants), settings.workers.plants, settings.storage.bucket) == (["a"], [], None)
