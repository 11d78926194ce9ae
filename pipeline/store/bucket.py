"""Objects in S3."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pipeline.core.errors import Outage, UserError
from pipeline.core.settings.services import Endpoint
from pipeline.core.workspace import Workspace

KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")


class Bucket:
    """The bucket and folder in `storage.bucket`. It connects on first use, and threads may share it."""

    def __init__(self, workspace: Workspace, url: str) -> None:
        self.url = url
        self._name, _, self._folder = f"{url}/".removeprefix("s3://").partition("/")
        self._workspace = workspace
        self._client: Any = None
        self._connecting = threading.Lock()

    def put(self, key: str, content: bytes) -> None:
        """Store an object, whole or not at all."""
        with self._s3() as s3:
            s3.put_object(Bucket=self._name, Key=self._folder + key, Body=content)

    def get(self, key: str) -> bytes | None:
        """An object, if it exists."""
        with self._s3() as s3:
            try:
                return bytes(s3.get_object(Bucket=self._name, Key=self._folder + key)["Body"].read())
            except s3.exceptions.NoSuchKey:
                return None

    def delete(self, key: str) -> None:
        """Remove an object, if it exists."""
        with self._s3() as s3:
            s3.delete_object(Bucket=self._name, Key=self._folder + key)

    def keys(self, prefix: str) -> Iterator[str]:
        """The keys that start with `prefix`."""
        with self._s3() as s3:
            for page in s3.get_paginator("list_objects_v2").paginate(Bucket=self._name, Prefix=self._folder + prefix):
                for found in page.get("Contents", ()):
                    yield found["Key"].removeprefix(self._folder)

    @contextmanager
    def _s3(self) -> Iterator[Any]:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            with self._connecting:
                self._client = self._client or self._connect()
            yield self._client
        except (BotoCoreError, ClientError) as error:
            fix = f"Check `storage` in site.yaml, that the bucket exists, and {' and '.join(KEYS)}"
            raise Outage(f"{self.url} failed ({error}). {fix}.") from None

    def _connect(self) -> Any:
        import boto3
        from botocore.config import Config

        endpoint = self._workspace.site.storage.endpoint
        key, secret = (None, None) if os.environ.get(KEYS[0]) else map(self._workspace.secrets.get, KEYS)
        # Without keys boto3 would ask Amazon's metadata service, which knows no other server's.
        if endpoint and not (key or os.environ.get(KEYS[0])):
            where = f"in the environment or in {self._workspace.secrets.path}"
            raise UserError(f"{self.url} needs a login. Set {' and '.join(KEYS)} {where}.")
        config = Config(
            connect_timeout=5,
            retries={"mode": "standard"},
            proxies={} if endpoint and Endpoint(endpoint).is_local else None,
            request_checksum_calculation="when_required",  # several servers refuse the newer checksums
        )
        return boto3.Session(key, secret).client("s3", endpoint_url=endpoint, config=config)
