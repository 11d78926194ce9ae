"""A hub with two cameras and a login for each role."""

import re
import ssl
from datetime import timedelta
from functools import partial

import httpx
import numpy as np
import pytest
from PIL import Image
from werkzeug.security import generate_password_hash

from pipeline.app import users
from pipeline.app.alarms import record_alarm, record_medium
from pipeline.cameras.inventory import Entry, add_cameras
from pipeline.core.files import hash_bytes
from pipeline.core.images import encode_jpeg
from pipeline.core.splits import hour_group, split_of
from pipeline.core.watching import AlarmMessage
from pipeline.core.workspace import Workspace
from pipeline.store.tables.base import now

PEOPLE = {"viewer": "vic", "engineer": "eng", "release-manager": "rita"}
MARKUP = '<img src=x onerror="x()">/门 &#?'


class Console:
    def __init__(self, hub):
        self.hub, self.store = hub, hub.store
        stills = hub.store.workspace.root / "stills"
        stills.mkdir()
        Image.new("RGB", (640, 360), (200, 120, 40)).save(stills / "one.png")
        add_cameras(hub.store.workspace, [Entry("gate", "north", str(stills)), Entry(MARKUP, MARKUP, str(stills))])
        self.passwords = {name: users.add_user(hub.store, name, role)["password"] for role, name in PEOPLE.items()}

    def camera(self, name="gate"):
        return next(one for one in Workspace(self.store.workspace.root).site.cameras if one.name == name)

    def stranger(self, **headers):
        no_roots = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loading the system's takes longer than a test
        return httpx.Client(base_url=self.hub.url, headers=headers, trust_env=False, verify=no_roots, timeout=60)

    def log_in(self, role="release-manager"):
        """A client with the session's cookie, whose `submit` adds the forms' token."""
        client, name = self.stranger(), PEOPLE[role]
        assert client.post("/login", data={"name": name, "password": self.passwords[name]}).is_redirect
        token = re.search(r'name="token" value="(\w+)"', client.get("/account").text)[1]
        client.submit = lambda path, **fields: client.post(path, data={"token": token} | fields)
        return client

    def alarm(self, split="train", camera="gate", seed=0, moment=None):
        """The id of a new alarm from an hour of that split, with a snapshot."""
        hours = (now() - timedelta(hours=hours) for hours in range(160))
        plant = self.camera(camera).plant
        moment = moment or next(one for one in hours if split_of(hour_group(plant, camera, one)) == split)
        jpeg = encode_jpeg(np.full((360, 640, 3), 100 + seed, np.uint8))
        alarm = AlarmMessage(
            id=hash_bytes(f"{camera}{split}{seed}".encode())[:32],
            device="edge",
            camera=camera,
            plant=plant,
            raised_at=moment,
            model="0" * 64,
            score=0.9,
            box=(600, 0, 640, 40),
            width=640,
            height=360,
            frame=hash_bytes(jpeg),
        )
        record_alarm(self.store, "edge", alarm)
        record_medium(self.store, "edge", alarm.id, "snapshot", jpeg)
        return alarm.id

    def device(self, name="edge"):
        """A function by which a new device reports."""
        client = self.hub.enrolled(name)
        return lambda running, **more: client.post(
            "/reports", json={"running": running, "poll_seconds": 600} | more
        ).raise_for_status()


@pytest.fixture
def console(hub, monkeypatch):
    monkeypatch.setattr(users, "generate_password_hash", partial(generate_password_hash, method="pbkdf2:sha256:1"))
    return Console(hub)
