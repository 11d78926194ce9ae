import json
import os
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from pipeline.core.errors import UserError
from pipeline.core.workspace import Workspace
from pipeline.services import lifecycle
from pipeline.services.addresses import SERVERS, client_environment, endpoint
from pipeline.services.lifecycle import down, states, up
from pipeline.services.ports import kept_ports
from pipeline.services.processes import log_path, running_pid, start_process
from tests.support.servers import borrow_servers


@pytest.fixture
def borrower(workspace, servers):
    """A workspace that runs only a hub of its own, which is quick to start."""
    yield borrow_servers(workspace, servers)
    down(workspace)


def request(server, method, path, **options):
    return httpx.request(method, server.url + path, trust_env=False, timeout=60, **options)


def conditions(workspace):
    return {service.name: service.state for service in states(workspace, seconds=60)}


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("prefect", "/api/admin/version"),
        ("mlflow", "/api/2.0/mlflow/experiments/search?max_results=1"),
        ("mlflow", "/api/2.0/mlflow-artifacts/artifacts?path=0"),
        ("label-studio", "/api/projects/"),
    ],
)
def test_a_server_needs_its_login(servers, name, path):
    server = endpoint(servers, name)
    assert request(server, "GET", path).status_code == 401
    if server.token:
        assert request(server, "GET", path, headers={"Authorization": f"Token {server.token}"}).is_success
    else:
        assert request(server, "GET", path, auth=(server.username, server.password)).is_success


def test_label_studio_takes_the_printed_login_has_no_open_sign_up_and_calls_nobody(servers):
    server = endpoint(servers, "label-studio")
    with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as browser:

        def send(page, email, password):
            browser.get(page)
            form = {"email": email, "password": password, "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
            return browser.post(page, data=form)

        assert send("/user/signup/", "visitor@localhost", "a-long-password").status_code == 403
        assert send("/user/login/", server.username, server.password).is_redirect
        assert "default-src 'self'" in browser.get("/projects/").headers["content-security-policy"]
        assert browser.get("/heidi-tips/").json() == {}


def test_servers_listen_on_loopback_and_show_no_secret(servers):
    secrets = json.loads(servers.secrets.path.read_text()).values()
    for name in SERVERS:
        process = psutil.Process(running_pid(servers, name))
        listening = {tuple(c.laddr) for c in process.net_connections() if c.status == psutil.CONN_LISTEN}
        assert listening == {("127.0.0.1", kept_ports(servers)[name])}
        assert process.environ()["DO_NOT_TRACK"] == "1"
        visible = " ".join(process.cmdline()) + log_path(servers, name).read_text()
        assert not any(secret in visible for secret in secrets)
    assert (servers.state / "prefect" / "prefect.db").exists()


def test_a_second_up_changes_nothing(servers):
    pids = [running_pid(servers, name) for name in SERVERS]
    assert [service.state for service in up(servers, scheduler=False)] == ["running"] * 4 + ["stopped"]
    assert [running_pid(servers, name) for name in SERVERS] == pids


def test_concurrent_ups_restart_what_died_on_the_same_port(borrower, servers):
    up(borrower, scheduler=False)
    hub, first = endpoint(borrower, "hub"), running_pid(borrower, "hub")
    assert kept_ports(borrower).keys() == {"hub"}
    os.kill(first, signal.SIGKILL)
    while running_pid(borrower, "hub"):
        time.sleep(0.02)
    assert conditions(borrower)["hub"] == "died"

    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: up(borrower, scheduler=False), range(2)))
    assert endpoint(borrower, "hub") == hub
    assert down(borrower) == ["hub"]
    assert conditions(borrower) == dict.fromkeys(SERVERS, "running") | {"hub": "stopped", "scheduler": "stopped"}

    with socket.create_server(("127.0.0.1", kept_ports(borrower)["hub"])):
        with pytest.raises(UserError, match=r"Another program uses port \d+, which is kept for hub.*ports\.json"):
            up(borrower, scheduler=False)
        with pytest.raises(UserError, match="helmetloop up"):
            endpoint(borrower, "hub")


def test_a_service_that_fails_to_start_gives_its_cause_and_its_log(borrower, monkeypatch):
    crash = [sys.executable, "-c", "raise OSError('the disk is full')"]
    monkeypatch.setattr(lifecycle, "launch", lambda workspace, name: start_process(workspace, name, crash))
    with pytest.raises(UserError, match=r"hub failed to start: OSError: the disk is full\. Its log is .*hub\.log"):
        up(borrower, scheduler=False)


def test_existing_servers_get_the_login_that_was_given_and_never_a_generated_one(workspace, monkeypatch):
    workspace.secrets.update({"mlflow-password": "generated", "PREFECT_API_AUTH_STRING": "stored:one"})
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", "team:pass:word")
    monkeypatch.delenv("MLFLOW_TRACKING_PASSWORD", raising=False)
    site = "services: {prefect: 'http://127.0.0.1:1/api/', mlflow: 'http://127.0.0.1:2'}"
    (workspace.root / "site.yaml").write_text(site)
    variables = client_environment(workspace)
    assert variables["PREFECT_API_URL"] == "http://127.0.0.1:1/api"
    assert variables["PREFECT_API_AUTH_STRING"] == "team:pass:word"
    assert "MLFLOW_TRACKING_PASSWORD" not in variables


@pytest.mark.parametrize("address", ["localhost:5000", "http://me:hunter2@localhost", "http://localhost:hunter2"])
def test_a_bad_address_is_refused_without_being_quoted(workspace, address):
    (workspace.root / "site.yaml").write_text(f"services: {{mlflow: '{address}'}}")
    with pytest.raises(UserError, match=r"services\.mlflow") as refusal:
        states(Workspace(workspace.root))
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("address", ["0.0.0.0", "hub.plant.example", "127.0.0.2:8080"])
def test_label_studio_opens_on_one_address_only(workspace, address):
    (workspace.root / "site.yaml").write_text(f"labeling: {{listen_on: '{address}'}}")
    with pytest.raises(UserError, match=r"labeling\.listen_on: write this machine's own IPv4 address"):
        states(workspace)
