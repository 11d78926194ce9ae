"""Getting frames to an annotator's browser. Either way, Label Studio serves them only after a login."""

import json
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath
from urllib.parse import quote, urlsplit

from label_studio_sdk import LabelStudio

from pipeline.core.settings.services import Endpoint
from pipeline.labeling.client import BATCH, batches, call
from pipeline.store.store import Store

UPLOAD_BATCH = 50
"""Label Studio takes at most 100 files in a request."""


def image_urls(store: Store, server: Endpoint, client: LabelStudio, project: int, frames: Sequence[str]) -> list[str]:
    """An address for each frame. The workspace's own server reads them where they lie; any other is sent copies."""
    root = store.frames.root.resolve()
    if server.files is None or not root.is_relative_to(server.files):
        prefix = urlsplit(server.url).path
        return [
            prefix + url for batch in batches(frames, UPLOAD_BATCH) for url in _upload(store, client, project, batch)
        ]
    # Files give 404 until a storage covers their folder. Its filter matches nothing, so its Sync button adds no task.
    if str(root) not in (storage.path for storage in client.import_storage.local.list(project=project)):
        client.import_storage.local.create(
            project=project, title="Frames", path=str(root), regex_filter="^$", use_blob_urls=True
        )
    paths = (store.frames.path(frame).resolve().relative_to(server.files) for frame in frames)
    return [f"/data/local-files/?d={quote(path.as_posix())}" for path in paths]


def delete_uploads(client: LabelStudio, project: int, frames: Collection[str]) -> list[str]:
    """Stop the server from serving its copies of these frames, and return their paths in its media folder.

    They are found by name, so those that a killed run left without a task go too. Label Studio keeps the files.
    """
    copies = {
        id: name
        for id, name in _upload_names(client, project, {"all": True}).items()
        if PurePosixPath(name).stem.rpartition("-")[2] in frames
    }
    for ids in batches(list(copies), BATCH):
        call(client, "DELETE", f"api/projects/{project}/file-uploads", json={"file_upload_ids": ids})
    return [f"upload/{project}/{name}" for name in copies.values()]


def _upload(store: Store, client: LabelStudio, project: int, frames: Sequence[str]) -> list[str]:
    files = {frame: (f"{frame}.jpg", store.frames.get(frame), "image/jpeg") for frame in frames}
    reply = call(client, "POST", f"api/projects/{project}/import", params={"commit_to_project": False}, files=files)
    names = _upload_names(client, project, {"ids": json.dumps(reply["file_upload_ids"])})
    return [f"/data/upload/{project}/{names[id]}" for id in reply["file_upload_ids"]]


def _upload_names(client: LabelStudio, project: int, which: dict[str, object]) -> dict[int, str]:
    uploads = call(client, "GET", f"api/projects/{project}/file-uploads", params=which)
    return {upload["id"]: PurePosixPath(urlsplit(upload["file"]).path).name for upload in uploads}
