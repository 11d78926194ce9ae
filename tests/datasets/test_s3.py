"""Blobs and DVC's remote on a real S3 server."""

import json
import shutil

import pytest
from dvc.config import Config

from pipeline.app.forget import forget
from pipeline.app.forget_plan import Request
from pipeline.core.errors import UserError
from pipeline.core.files import hash_bytes
from pipeline.core.workspace import Workspace
from pipeline.datasets.importing import import_photos
from pipeline.datasets.programs import git
from pipeline.datasets.repository import init_repository
from pipeline.datasets.restoring import restore_version
from pipeline.datasets.versions import create_version, load_samples
from pipeline.store.store import Store
from tests.support.photos import contents, encoded, photo, yolo_folder
from tests.support.s3 import BUCKET, KEY, SECRET, s3_server


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as client:
        yield client


@pytest.fixture(autouse=True)
def login(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)


def in_bucket(workspace, s3, folder, bucket=BUCKET):
    storage = {"bucket": f"s3://{bucket}/{folder}", "endpoint": s3.meta.endpoint_url}
    (workspace.root / "site.yaml").write_text(json.dumps({"storage": storage}))
    return Store(Workspace(workspace.root))


def objects(s3, folder):
    keys = [found["Key"] for found in s3.list_objects_v2(Bucket=BUCKET, Prefix=f"{folder}/")["Contents"]]
    return {key: s3.get_object(Bucket=BUCKET, Key=key)["Body"].read() for key in keys}


def test_a_workspace_moves_its_blobs_to_a_bucket_and_catches_a_damaged_one(store, s3):
    old = store.frames.put(b"from before the bucket")
    store = in_bucket(store.workspace, s3, "moved")
    new = store.frames.put(b"a frame")
    assert list(store.frames.get_each([old, new])) == [b"from before the bucket", b"a frame"]
    assert (store.frames.upload_missing(), store.frames.upload_missing()) == (1, 0)
    shutil.rmtree(store.frames.root)
    assert store.frames.has(old) and store.frames.path(old).read_bytes() == b"from before the bucket"
    store.frames.delete(old)
    assert not store.frames.has(old)

    (key,) = objects(s3, "moved")
    s3.put_object(Bucket=BUCKET, Key=key, Body=b"a frane")
    with pytest.raises(UserError, match=f"{key} is missing or damaged"):
        store.frames.get(new)


def test_a_wrong_bucket_or_login_is_named(store, s3, monkeypatch):
    workspace = store.workspace
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(UserError, match="SignatureDoesNotMatch"):
        in_bucket(workspace, s3, "refused").frames.put(b"a frame")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(UserError, match="needs a login"):
        in_bucket(workspace, s3, "refused").frames.put(b"a frame")
    workspace.secrets.update({"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET})
    with pytest.raises(UserError, match="NoSuchBucket"):
        in_bucket(workspace, s3, "refused", bucket="misspelt").frames.get("0" * 64)


def test_a_clone_restores_a_version_from_s3_also_after_an_erasure(store, s3, tmp_path):
    store = in_bucket(store.workspace, s3, "site")
    root, clone = store.workspace.root, Workspace(tmp_path / "clone")
    with Config(str(root / ".dvc"), validate=False).edit("repo", validate=False) as settings:
        settings["core"] = {"remote": "storage"}
        settings["remote"] = {"storage": {"url": f"s3://{BUCKET}/site/dvc", "endpointurl": s3.meta.endpoint_url}}
    init_repository(store.workspace)
    import_photos(store, yolo_folder(tmp_path / "set", {"a": 1, "b": 2}))
    version = create_version(store)
    git(tmp_path, "clone", root, clone.root)
    restore_version(clone, version.id[:6], tmp_path / "whole")
    assert contents(tmp_path / "whole") == contents(root / "data")

    jpeg = encoded(photo(1))
    assert sum(jpeg in content for content in objects(s3, "site").values()) == 2
    assert forget(store, Request(frozenset([hash_bytes(jpeg)])))["pending"] == []
    assert not any(jpeg in content for content in objects(s3, "site").values())
    git(clone.root, "pull")
    assert restore_version(clone, version.id, tmp_path / "repacked")["erased"] == 1
    assert [sample.location.read() for sample in load_samples(tmp_path / "repacked")[1]] == [encoded(photo(2))]

    key, shard = max(objects(s3, "site/dvc").items(), key=lambda item: len(item[1]))
    s3.put_object(Bucket=BUCKET, Key=key, Body=shard[::-1])
    with pytest.raises(UserError, match="is corrupted"):
        restore_version(clone, version.id, tmp_path / "corrupted")
    assert not (tmp_path / "corrupted").exists()
