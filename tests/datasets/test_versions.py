import shutil
import tarfile

import pytest
from PIL import ImageOps
from sqlalchemy import select

from pipeline.core.errors import UserError
from pipeline.core.files import canonical_json, hash_bytes
from pipeline.core.workspace import Workspace
from pipeline.datasets import manifest, shards, versions
from pipeline.datasets.history import diff_versions, list_versions, version_records
from pipeline.datasets.importing import import_photos
from pipeline.datasets.programs import dvc, git
from pipeline.datasets.repository import checkout
from pipeline.datasets.restoring import restore_version
from pipeline.datasets.versions import create_version, load_samples
from pipeline.store.tables.frames import Annotation, Frame
from tests.support.photos import BOX, contents, encoded, photo, yolo_folder


@pytest.fixture
def labelled(store, tmp_path):
    import_photos(store, yolo_folder(tmp_path / "first", {"train/a": 1, "train/b": 2, "val/c": 3}))
    return store


@pytest.fixture
def without_dvc(monkeypatch):
    """For tests of the data folder alone, since each start of DVC takes a second."""
    monkeypatch.setattr(versions, "track_and_commit", lambda *_: "commit")


def test_no_labels_give_no_version(store):
    with pytest.raises(UserError, match="No frame is labelled"):
        create_version(store)


def test_an_old_version_restores_byte_for_byte_and_a_corrupted_remote_is_caught(labelled, tmp_path):
    workspace, data = labelled.workspace, labelled.workspace.root / "data"
    first = create_version(labelled)
    before = contents(data)
    assert (first.frames, first.boxes) == ({"train": 2, "val": 1, "test": 0}, {"helmet": 0, "head": 3})
    assert create_version(labelled) == first
    import_photos(labelled, yolo_folder(tmp_path / "second", {"d": 4}))
    assert create_version(labelled).commit != first.commit
    assert git(workspace.root, "status", "--porcelain") == ""

    clone, remote = tmp_path / "clone", workspace.state / "dvc" / "remote"
    git(tmp_path, "clone", workspace.root, clone)
    git(clone, "checkout", first.commit)
    shutil.copytree(remote, clone / remote.relative_to(workspace.root))
    dvc(clone, "pull")
    restore_version(Workspace(clone), first.id[:8], tmp_path / "restored")
    assert contents(clone / "data") == contents(tmp_path / "restored") == before
    version, samples = load_samples(clone / "data")
    assert version == first.id
    assert [sample.truth.boxes.tolist() for sample in samples] == [[BOX]] * 3
    assert all(hash_bytes(sample.location.read()) == sample.frame for sample in samples)

    shard = max((file for file in remote.rglob("*") if file.is_file()), key=lambda file: file.stat().st_size)
    shard.chmod(0o644)
    shard.write_bytes(shard.read_bytes()[::-1])
    shutil.rmtree(workspace.state / "dvc" / "cache")
    with pytest.raises(UserError, match="dvc failed"):
        checkout(workspace, first.commit, tmp_path / "run")


def test_a_new_version_packs_only_new_frames_and_the_diff_names_the_changes(labelled, tmp_path, without_dvc):
    data = labelled.workspace.root / "data"
    first, old = create_version(labelled), contents(data / "shards")
    with labelled.write() as session:
        corrected = session.scalars(select(Annotation)).first()
        corrected.boxes = [{"label": "unsure", "box": BOX}]
    import_photos(labelled, yolo_folder(tmp_path / "second", {"d": 4}))
    second = create_version(labelled)

    (added,) = contents(data / "shards").items() - old.items()
    changes = diff_versions(labelled, first.id[:8], second.id[:8])
    with tarfile.open(data / "shards" / added[0]) as shard:
        assert shard.getnames() == [f"{frame}.jpg" for frame in changes["added"]]
    assert (len(changes["added"]), changes["removed"], changes["relabelled"]) == (1, [], [corrected.frame_id])
    assert changes["classes"]["unsure"] == {"before": 0, "after": 1}
    assert [version["id"] for version in list_versions(labelled)] == [first.id, second.id]
    assert b".tar" not in b"".join(contents(data / "manifest").values())


def test_a_new_label_rewrites_only_the_last_part_of_the_manifest(labelled, tmp_path, without_dvc, monkeypatch):
    monkeypatch.setattr(manifest, "_ENDS_PART", "g")
    parts = labelled.workspace.root / "data" / "manifest"
    first, old = create_version(labelled), contents(parts)
    import_photos(labelled, yolo_folder(tmp_path / "second", {"d": 4}))
    create_version(labelled)
    assert (len(old), len(contents(parts).items() - old.items())) == (3, 1)
    assert len([*version_records(labelled, first.id)]) == 3
    next(parts.iterdir()).write_bytes(b"")
    with pytest.raises(UserError, match="damaged"):
        load_samples(parts.parent)


def test_a_folder_of_the_first_format_opens_and_keeps_its_id_and_shards(labelled, without_dvc):
    data = labelled.workspace.root / "data"
    version, packed = create_version(labelled), contents(data / "shards")
    whole = {
        "manifest.json": {"frames": manifest.read_manifest(data)[1]},
        "index.json": {"shards": shards.read_index(data)},
    }
    for name, content in whole.items():
        (data / name).write_bytes(canonical_json({"format": 1, **content}))
        shutil.rmtree(data / name.removesuffix(".json"))
    (data / "version.json").unlink()
    opened, samples = load_samples(data)
    assert (opened, len(samples)) == (version.id, 3)
    assert create_version(labelled).id == load_samples(data)[0] == version.id
    assert contents(data / "shards") == packed and not (data / "manifest.json").exists()


def test_a_drill_is_marked_and_a_withheld_frame_left_out(labelled, without_dvc):
    with labelled.write() as session:
        drill, withheld, _ = session.scalars(select(Frame).order_by(Frame.id))
        drill.origin, withheld.standing = "drill", "withheld"
    create_version(labelled)
    assert [sample.drill for sample in load_samples(labelled.workspace.root / "data")[1]] == [True, False]


def test_the_id_depends_on_the_labels_and_not_on_their_order_or_the_shards(labelled, without_dvc, monkeypatch):
    def draw(*boxes):
        with labelled.write() as session:
            session.scalars(select(Annotation)).first().boxes = [{"label": "head", "box": box} for box in boxes]
        return create_version(labelled).id

    first = draw([1, 2, 3, 4], BOX)
    shutil.rmtree(labelled.workspace.root / "data")
    monkeypatch.setattr(shards, "SHARD_BYTES", 1)
    assert draw(BOX, [1.0, 2.0, 3.0, 4.0]) == first != draw(BOX)


@pytest.mark.parametrize("writes", range(8))
def test_the_next_run_finishes_one_that_stopped_at_any_write(labelled, without_dvc, monkeypatch, writes):
    data, write, allowed = labelled.workspace.root / "data", shards.write_atomically, iter(range(writes))
    monkeypatch.setattr(shards, "SHARD_BYTES", 1)
    monkeypatch.setattr(manifest, "_ENDS_PART", "")

    def write_or_die(path, content):
        if next(allowed, None) is None:
            write(path.with_name(f".{path.name}.draft"), content[:9])
            raise KeyboardInterrupt
        write(path, content)

    with monkeypatch.context() as dying, pytest.raises(KeyboardInterrupt):
        for module in (shards, manifest):
            dying.setattr(module, "write_atomically", write_or_die)
        create_version(labelled)
    assert list_versions(labelled) == []
    assert create_version(labelled).id == load_samples(data)[0]
    assert len(contents(data)) == 8


def test_a_damaged_shard_is_refused_and_then_packed_again(labelled, without_dvc):
    data = labelled.workspace.root / "data"
    create_version(labelled)
    (shard,) = (data / "shards").iterdir()
    shard.write_bytes(shard.read_bytes()[::-1])
    with pytest.raises(UserError, match="damaged"):
        load_samples(data)
    create_version(labelled)
    assert len(load_samples(data)[1]) == 3


@pytest.mark.parametrize(
    ("pixels", "split", "box", "expected"),
    [
        (photo(1, (400, 200)), "test", [80, 60, 120, 140], ["train", "train", "val"]),
        (ImageOps.mirror(photo(1, (400, 200))), "val", [280, 60, 320, 140], ["train", "train", "val"]),
        (photo(3, (400, 200)), "train", [80, 60, 120, 140], ["train", "train", "train"]),
        (photo(1, (400, 200)), "test", [200, 10, 210, 20], ["test", "train", "train", "val"]),
    ],
    ids=["of a train photo", "mirrored", "of a val photo", "the same view with another worker"],
)
def test_a_camera_frame_that_repeats_an_import_leaks_nothing(labelled, without_dvc, pixels, split, box, expected):
    create_version(labelled)
    frame = labelled.frames.put(encoded(pixels))
    with labelled.write() as session:
        session.add(Frame(id=frame, width=400, height=200, origin="drill", group="event", split=split))
        session.flush()
        session.add(Annotation(frame_id=frame, boxes=[{"label": "head", "box": box}], covers=["head"], author="a"))
    create_version(labelled)
    assert sorted(sample.split for sample in load_samples(labelled.workspace.root / "data")[1]) == expected
