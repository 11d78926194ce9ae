"""A real S3 server on loopback (SeaweedFS)."""

import json
from contextlib import contextmanager

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.support.daemons import Daemon, free_ports
from tests.support.programs import require

KEY, SECRET = "test-key", "test-secret"
BUCKET = "helmetloop"


@contextmanager
def s3_server(folder):
    """Yield a client of a new server that has `BUCKET`. Its address is `client.meta.endpoint_url`."""
    daemon, client = seaweed(folder)
    with daemon:
        yield client


def seaweed(folder):
    """A server that is not yet started, and its client."""
    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [
        *(require("weed"), "server", "-s3", "-dir=.", "-s3.config=s3.json", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-master.telemetry=false", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64", "-volume.max=20"),
        *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    config = Config(retries={"total_max_attempts": 1}, proxies={})
    client = boto3.Session(KEY, SECRET).client("s3", endpoint_url=f"http://127.0.0.1:{ports['s3.port']}", config=config)
    return Daemon(command, folder, lambda: _ready(client)), client


def _ready(client):
    try:
        if not client.list_buckets()["Buckets"]:
            client.create_bucket(Bucket=BUCKET)
        client.put_object(Bucket=BUCKET, Key="ready", Body=b"yes")
    except (BotoCoreError, ClientError):
        return False
    return True
