"""Each way that an update can go wrong, against the real hub."""

import json
import sqlite3
from contextlib import closing
from datetime import timedelta

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from securesystemslib.signer import CryptoSigner
from tuf.api.exceptions import BadVersionNumberError, ExpiredMetadataError, UnsignedMetadataError
from tuf.api.metadata import Metadata

from pipeline.core.errors import UserError
from pipeline.core.messages import Token
from pipeline.edge import client as client_module
from pipeline.edge import state as state_module
from pipeline.edge.client import HubClient, RefusedError, enrol
from pipeline.edge.state import DeviceFolder
from pipeline.edge.updates import Updates
from pipeline.inference.bundle import Bundle
from pipeline.release import keys, signing
from pipeline.release.devices import revoke
from pipeline.release.rollback import rollback
from pipeline.release.rollout import roll_out


class Device:
    """The agent's update step, one poll at a time."""

    def __init__(self, root, token):
        root.mkdir(exist_ok=True)
        self.folder = DeviceFolder(root)
        enrol(self.folder, Token.decode(token))
        identity = self.folder.read().identity
        self.updates = Updates(self.folder, identity, HubClient(identity.hub, identity.credential))

    def poll(self):
        self.updates.check({self.folder.read().current} - {None})
        return self.folder.read().current

    def refuses(self, error, match=None):
        before = self.folder.read().current
        with pytest.raises(error, match=match):
            self.poll()
        assert self.folder.read().current == before
        self.folder.load(before, 1)


@pytest.fixture
def device(hub, releases, tmp_path):
    device = Device(tmp_path / "device", hub.token())
    assert device.poll() == releases.starter.id
    return device


@pytest.fixture
def update(releases, device):
    """A newly approved bundle that the device has not seen."""
    releases.ship(bundle=(bundle := releases.bundle()))
    return bundle


def network(bundle):
    return f"/targets/{bundle.manifest.model_sha256}", (bundle.folder / "model.onnx").read_bytes()


def metadata(store, role):
    with store.read() as session:
        return signing.read_metadata(session, role)


def copy_catalog(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def test_update_arrives_byte_for_byte_and_one_earlier_bundle_stays(device, update, releases):
    assert device.poll() == update.id
    for file in ("model.onnx", "manifest.json"):
        assert (device.folder.bundles / update.id / file).read_bytes() == (update.folder / file).read_bytes()
    newest = releases.ship()
    device.poll()
    assert {path.name for path in device.folder.bundles.iterdir()} == {update.id, newest}


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-1] + b"?", lambda b: b[:100], lambda b: b * 1000], ids=["tampered", "truncated", "endless"]
)
def test_damaged_network(hub, device, update, damage):
    path, content = network(update)
    hub.swap[path] = damage(content)
    device.refuses(UserError, "does not match its signed")
    hub.swap.clear()
    assert device.poll() == update.id


def test_tampered_thresholds(hub, device, update):
    hub.swap[f"/targets/{update.id}"] = (update.folder / "manifest.json").read_bytes().replace(b"0.5", b"0.9")
    device.refuses(UserError, "does not match its signed")


def test_tampered_targets_metadata(hub, device, update):
    content = metadata(hub.store, "targets")
    path = f"/metadata/{json.loads(content)['signed']['version']}.targets.json"
    hub.swap[path] = content.replace(update.id.encode(), b"0" * 64)
    device.refuses(UnsignedMetadataError)


def test_root_signed_by_a_stranger(hub, device):
    root, stranger = Metadata.from_bytes(metadata(hub.store, "root")), CryptoSigner.generate_ed25519()
    root.signed.version += 1
    root.signed.add_key(stranger.public_key, "root")
    root.sign(stranger)
    hub.swap["/metadata/2.root.json"] = root.to_bytes()
    device.refuses(UnsignedMetadataError)


def test_replayed_release(hub, device, update):
    replay = metadata(hub.store, "timestamp")
    device.poll()
    rollback(hub.store, "ann")
    device.poll()
    hub.swap["/metadata/timestamp.json"] = replay
    device.refuses(BadVersionNumberError)


def test_expired_metadata_until_the_rollout_renews_it(hub, device, releases, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(signing, "ONLINE_LIFETIME", timedelta(seconds=-1))
        model = releases.ship()
    device.refuses(ExpiredMetadataError)
    roll_out(hub.store)
    assert device.poll() == model


def test_cut_download_resumes(hub, device, update):
    path, _ = network(update)
    hub.cut[path] = 300
    device.refuses(httpx.HTTPError)
    assert device.poll() == update.id
    assert [span for asked, span in hub.requests if asked == path] == ["bytes=0-", "bytes=300-"]


def test_proxy_that_ignores_the_range(hub, device, update):
    path, content = network(update)
    hub.cut[path] = 300
    device.refuses(httpx.HTTPError)
    hub.swap[path] = content
    assert device.poll() == update.id


def test_failed_self_test_is_downloaded_only_once(hub, device, releases, tmp_path):
    good = releases.bundle()
    wrong = good.manifest.self_test.model_copy(update={"scores": [[0.9, 0.9]] * 16})
    path, content = network(good)
    releases.ship(
        bundle=Bundle.create(tmp_path / "bad", content, good.manifest.model_copy(update={"self_test": wrong}))
    )
    for _ in range(2):
        device.refuses(UserError, "self-test")
    assert [asked for asked, _ in hub.requests].count(path) == 1
    assert releases.ship() == device.poll()


def test_lost_hub(hub, device, update):
    hub.stop()
    device.refuses(httpx.HTTPError)
    hub.start()
    assert device.poll() == update.id


def test_revoked_device(hub, device, update):
    revoke(hub.store, "gate-1", "ann")
    device.refuses(RefusedError, "revoked")


def test_hub_restored_from_an_old_backup(hub, device, releases, tmp_path):
    catalog = hub.store.workspace.state / "catalog.db"
    copy_catalog(catalog, tmp_path / "backup.db")
    for _ in range(3):
        releases.ship()
    device.poll()
    copy_catalog(tmp_path / "backup.db", catalog)
    device.refuses(BadVersionNumberError)
    roll_out(hub.store)
    assert device.poll() == releases.starter.id


def test_clock_set_back_on_the_hub(device, releases, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(signing.time, "time_ns", lambda: 10**15)
        model = releases.ship()
    assert device.poll() == model


def test_offline_root_key_is_needed_only_to_rotate(hub, device, releases, tmp_path):
    token, stolen = hub.token("gate-2"), Metadata.from_bytes(metadata(hub.store, "timestamp"))
    safe = keys.root_key_path(hub.store.workspace).rename(tmp_path / "safe.pem")
    assert releases.ship() == device.poll()
    with pytest.raises(UserError, match="--root-key"):
        signing.rotate_keys(hub.store, "ann")
    (tmp_path / "other.pem").write_bytes(CryptoSigner.generate_ed25519().private_bytes)
    with pytest.raises(UserError, match="another workspace"):
        signing.rotate_keys(hub.store, "ann", tmp_path / "other.pem")

    assert signing.rotate_keys(hub.store, "ann", safe)["root_version"] == 2
    assert releases.ship() == device.poll() == Device(tmp_path / "late", token).poll()
    stolen.signed.version *= 2
    stolen.sign(keys.online_key(hub.store.workspace, next(iter(stolen.signatures))))
    hub.swap["/metadata/timestamp.json"] = stolen.to_bytes()
    device.refuses(UnsignedMetadataError)


def test_devices_follow_a_new_root_key_and_refuse_the_old_one(hub, device, releases, tmp_path):
    old, new, token = keys.root_key_path(hub.store.workspace), tmp_path / "new.pem", hub.token("gate-2")
    with pytest.raises(UserError, match="Name a new file"):
        signing.replace_root_key(hub.store, "ann", old)
    signing.replace_root_key(hub.store, "ann", new)
    assert releases.ship() == device.poll() == Device(tmp_path / "late", token).poll()
    with pytest.raises(UserError, match="was replaced"):
        signing.rotate_keys(hub.store, "ann")

    forged = Metadata.from_bytes(metadata(hub.store, "root"))
    forged.signed.version += 1
    forged.sign(keys.read_root_key(old))
    hub.swap["/metadata/3.root.json"] = forged.to_bytes()
    device.refuses(UnsignedMetadataError)
    hub.swap.clear()
    signing.rotate_keys(hub.store, "ann", new)
    assert releases.ship() == device.poll()


def test_lost_root_key_is_replaced_by_enrolling_again(hub, device, releases, tmp_path):
    keys.root_key_path(hub.store.workspace).unlink()
    signing.replace_root_key(hub.store, "ann", tmp_path / "new.pem", lost=True)
    model = releases.ship()
    device.refuses(UnsignedMetadataError)
    revoke(hub.store, "gate-1", "ann")
    assert Device(device.folder.root, hub.token()).poll() == model


def test_hub_restored_from_before_a_key_rotation(hub, device, releases, tmp_path):
    catalog, secrets = hub.store.workspace.state / "catalog.db", hub.store.workspace.secrets.path
    copy_catalog(catalog, tmp_path / "backup.db")
    old_secrets = secrets.read_bytes()
    signing.rotate_keys(hub.store, "ann")
    device.poll()
    copy_catalog(tmp_path / "backup.db", catalog)
    secrets.write_bytes(old_secrets)
    model = releases.ship()
    device.refuses(UnsignedMetadataError)
    signing.rotate_keys(hub.store, "ann")
    assert device.poll() == model


def test_rollback_downloads_nothing_and_the_barred_model_is_no_fallback(hub, device, update, releases):
    device.poll()
    rollback(hub.store, "ann")
    hub.requests.clear()
    assert device.poll() == releases.starter.id
    assert not any(path.startswith("/targets") for path, _ in hub.requests)
    with pytest.raises(UserError, match="no earlier model"):
        device.folder.roll_back()


def test_pinned_device_takes_no_update_until_resumed(device, update, releases):
    device.poll()
    device.folder.roll_back()
    newest = releases.ship()
    assert device.poll() == releases.starter.id
    device.folder.resume()
    assert device.poll() == newest


def test_hub_with_another_root_than_the_token(hub, tmp_path):
    token = Token.decode(hub.token()).model_copy(update={"root": "0" * 64})
    with pytest.raises(RefusedError, match="another root"):
        enrol(DeviceFolder(tmp_path), token)
    assert DeviceFolder(tmp_path).read().identity is None


def test_lost_answer_to_an_enrolment(hub, tmp_path):
    folder, token = DeviceFolder(tmp_path), Token.decode(hub.token())
    hub.cut["/enrolments"] = 10
    with pytest.raises(httpx.HTTPError):
        enrol(folder, token)
    enrol(folder, token)
    assert folder.read().identity.name == "gate-1"
    assert (tmp_path / "state.json").stat().st_mode & 0o077 == 0


def test_address_that_is_no_hub(hub, tmp_path):
    hub.swap["/enrolments"] = b"<html>" * client_module.MAX_ANSWER_BYTES
    with pytest.raises(UserError, match="does not answer as a helmetloop hub"):
        enrol(DeviceFolder(tmp_path), Token.decode(hub.token()))


@pytest.mark.parametrize(("content", "cause"), [('{"format": 2}', "upgrade"), ("{", "damaged"), ("[]", "damaged")])
def test_unreadable_state(tmp_path, content, cause):
    (tmp_path / "state.json").write_text(content)
    with pytest.raises(UserError, match=cause):
        DeviceFolder(tmp_path).read()


def test_change_by_another_user(tmp_path, monkeypatch):
    monkeypatch.setattr(state_module.os, "geteuid", lambda: tmp_path.stat().st_uid + 1)
    with pytest.raises(UserError, match="sudo -u"), DeviceFolder(tmp_path).change():
        pass


@given(st.integers(1, 65535), st.integers(32, 128), st.integers(0, 150))
def test_token_survives_pasting_and_a_cut_one_is_refused(port, length, kept):
    token = Token(hub=f"http://127.0.0.1:{port}", secret="s" * length, root="a" * 64)
    assert Token.decode(f" {token.encode()}\r\n") == token
    with pytest.raises(UserError, match="not whole"):
        Token.decode(token.encode()[:kept])
