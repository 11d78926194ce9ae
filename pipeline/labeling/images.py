"""Getting frames to an annotator's browser. Either way, Label Studio serves them only after a login."""

import json
from collections.abc import Sequence
from pathlib import PurePosixPath
from urllib.parse import quote, urlsplit

from label_studio_sdk import LabelStudio
from label_studio_sdk.core.api_error import ApiError

from pipeline.core.settings.services import Endpoint
from pipeline.store.store import Store

UPLOAD_BATCH = 50
"""Label Studio takes at most 100 files in a request."""


def image_urls(store: Store, server: Endpoint, client: LabelStudio, project: int, frames: Sequence[str]) -> list[str]:
    """An address for each frame. The workspace's own server reads them where they lie; any other is sent copies."""
    root = store.frames.root.resolve()
    if server.files is None or not root.is_relative_to(server.files):
        batches = (frames[start : start + UPLOAD_BATCH] for start in range(0, len(frames), UPLOAD_BATCH))
        prefix = urlsplit(server.url).path
        return [prefix + url for batch in batches for url in _upload(store, client, project, batch)]
    # Files give 404 until a storage covers their folder. Its filter matches nothing, so its Sync button adds no task.
    if str(root) not in (storage.path for storage in client.import_storage.local.list(project=project)):
        client.import_storage.local.create(
            project=project, title="Frames", path=str(root), regex_filter="^$", use_blob_urls=True
        )
    paths = (store.frames.path(frame).resolve().relative_to(server.files) for frame in frames)
    return [f"/data/local-files/?d={quote(path.as_posix())}" for path in paths]


def _upload(store: Store, client: LabelStudio, project: int, frames: Sequence[str]) -> list[str]:
    # The SDK has no method that uploads files.
    reply = client._client_wrapper.httpx_client.request(
        f"api/projects/{project}/import",
        method="POST",
        params={"commit_to_project": False},
        files={frame: (f"{frame}.jpg", store.frames.get(frame), "image/jpeg") for frame in frames},
    )
    if not reply.is_success:
        raise ApiError(status_code=reply.status_code)
    ids = reply.json()["file_upload_ids"]
    uploads = client.files.list(project, request_options={"additional_query_parameters": {"ids": json.dumps(ids)}})
    names = {upload.id: PurePosixPath(str(upload.file)).name for upload in uploads}
    return [f"/data/upload/{project}/{names[id]}" for id in ids]
