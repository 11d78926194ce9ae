"""Judged candidates, and the real hub on loopback behind a network that a test can break."""

import socket
import tempfile
import threading
import time
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import httpx
import pytest
import uvicorn

from pipeline.core.messages import Token
from pipeline.evaluation.verdict import Figures, Verdict
from pipeline.release import stages
from pipeline.release.candidates import record_verdicts
from pipeline.release.decisions import approve
from pipeline.release.devices import create_enrolment
from pipeline.release.signing import publishing
from pipeline.store.catalog import open_catalog
from pipeline.store.store import Store
from pipeline.web.hub import create_hub
from tests.support.bundles import colour_bundle


def wait_for(condition, seconds=90):
    """Poll until `condition` gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.03)
    return result


def judged(bundle, incumbent, reports, outcome="pass", fleet="default", test_set="test-1", recalls=(0.4, 0.8)):
    """A made-up verdict, with its files under `reports`."""
    verdict = Verdict(
        verdict=outcome,
        reasons=[f"Made up for a test: {outcome}."],
        fleet=fleet,
        candidate=bundle.id,
        incumbent=incumbent,
        test_set=test_set,
        settings="settings",
        before=Figures(ap50=0.5, head_recall=recalls[0]),
        after=Figures(ap50=0.75, head_recall=recalls[1]),
    )
    folder = reports / "gate" / fleet
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "verdict.json").write_text(verdict.model_dump_json())
    (folder / "report.html").write_text(f"<h1>{outcome}</h1>")
    return verdict


@cache
def _empty_catalog():
    """Migrating takes longer than most of these tests."""
    with tempfile.TemporaryDirectory() as folder:
        open_catalog(f"sqlite:///{folder}/catalog.db").dispose()
        return Path(folder, "catalog.db").read_bytes()


class Releases:
    """A store with fleets `default` and `north`, whose starter is a colour bundle."""

    def __init__(self, workspace, folder):
        self.folder, self.made = folder, 0
        self.weights = folder / "weights.safetensors"
        self.starter = colour_bundle(folder / "starter")
        self.weights.write_bytes(b"weights")
        (workspace.root / "site.yaml").write_text("fleets: [default, north]")
        if not (catalog := workspace.state / "catalog.db").exists():
            catalog.write_bytes(_empty_catalog())
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("pipeline.store.store.STARTER_BUNDLE", self.starter.folder)
            patch.setattr("pipeline.store.store.STARTER_WEIGHTS", self.weights)
            self.store = Store(workspace)

    def bundle(self):
        """A bundle whose network differs from all earlier ones."""
        self.made += 1
        return colour_bundle(self.folder / f"bundle-{self.made}", gain=1 + self.made / 100, dataset="dataset-1")

    def candidate(self, outcome="pass", fleets=("default",), bundle=None, **more):
        """Put a bundle in the catalog, judged against today's champions, and return its id."""
        bundle, reports = bundle or self.bundle(), self.folder / "reports"
        self.store.add_model(bundle, self.weights, "commit-1")
        verdicts = [judged(bundle, self.store.champion(name), reports, outcome, name, **more) for name in fleets]
        record_verdicts(self.store, "commit-1", verdicts, reports)
        return bundle.id

    def ship(self, fleets=("default",), bundle=None, **more):
        """Make a new candidate the champion, past all stages, and return its id."""
        model = self.candidate(fleets=fleets, bundle=bundle, **more)
        for fleet in fleets:
            approve(self.store, model, fleet, "ann", "")
            with publishing(self.store) as session:
                if rollout := stages.open_rollouts(session).get(fleet):
                    stages.promote(session, rollout, "A test skipped the stages.")
        return model


@dataclass
class Hub:
    """`swap` maps a path to the body served in its place; `cut` maps one to the bytes sent before the line drops."""

    store: Store
    port: int = 0
    swap: dict = field(default_factory=dict)
    cut: dict = field(default_factory=dict)
    requests: list = field(default_factory=list)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio sets it only on its own sockets
        self.port, self._app = listener.getsockname()[1], create_hub(self.store)
        config = uvicorn.Config(self._serve, interface="asgi3", lifespan="off", log_level="critical", ws="none")
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=[[listener]], daemon=True)
        self._thread.start()
        wait_for(lambda: self._server.started)

    def stop(self):
        self._server.should_exit = self._server.force_exit = True
        self._thread.join()

    def token(self, name="gate-1", fleet="default"):
        return create_enrolment(self.store, name, fleet, self.url)

    def client(self, credential=None):
        headers = {"Authorization": f"Bearer {credential}"} if credential else {}
        return httpx.Client(base_url=self.url, headers=headers, trust_env=False, verify=False, timeout=60)

    def enrolled(self, name="gate-1", fleet="default"):
        """An HTTP client with a new device's credential."""
        client = self.client(credential := name.ljust(40, "x"))
        secret = Token.decode(self.token(name, fleet)).secret
        client.post("/enrolments", json={"secret": secret, "credential": credential}).raise_for_status()
        return client

    async def _serve(self, scope, receive, send):
        path = scope["path"]
        self.requests.append((path, dict(scope["headers"]).get(b"range", b"").decode()))
        if path in self.swap:
            await send({"type": "http.response.start", "status": 200, "headers": []})
            await send({"type": "http.response.body", "body": self.swap[path]})
            return

        async def send_or_cut(message):
            if path in self.cut and message["type"] == "http.response.body":
                await send(message | {"body": message["body"][: self.cut.pop(path)], "more_body": True})
                raise ConnectionResetError
            await send(message)

        await self._app(scope, receive, send_or_cut)


@pytest.fixture
def releases(workspace, tmp_path):
    return Releases(workspace, tmp_path)


@pytest.fixture
def hub(releases):
    hub = Hub(releases.store)
    hub.start()
    yield hub
    hub.stop()
