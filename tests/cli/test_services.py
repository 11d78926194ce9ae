import json
import subprocess

from pipeline.services.addresses import endpoint
from pipeline.services.lifecycle import down
from tests.support.programs import require
from tests.support.servers import borrow_servers


def faults(result):
    return {finding["check"]: finding["detail"] for finding in json.loads(result.stdout) if not finding["ok"]}


def test_up_prints_the_addresses_and_logins(helmetloop, servers):
    printed = helmetloop("up", "--no-scheduler", cwd=servers.root).stdout
    for name in ("prefect", "mlflow", "label-studio"):
        server = endpoint(servers, name)
        assert all(part in printed for part in (server.url, server.username, server.password))


def test_doctor_passes_between_up_and_down_and_names_a_wrong_login(helmetloop, workspace, servers, monkeypatch):
    root = borrow_servers(workspace, servers).root
    with (root / "site.yaml").open("a") as site:
        site.write("schedules: {harvest: null, label: null, retrain: null, rollout: null}\n")
    subprocess.run([require("git"), "init", "--quiet"], cwd=root, check=True)
    (root / ".gitignore").write_text(".helmetloop/\n")
    try:
        started = json.loads(helmetloop("up", "--json", cwd=root).stdout)
        assert [service["state"] for service in started] == ["running"] * 5
        assert faults(helmetloop("doctor", "--json", cwd=root)) == {}
        assert json.loads(helmetloop("down", "--json", cwd=root).stdout) == {"stopped": ["scheduler", "hub"]}
    finally:
        down(workspace)

    for variable in ("PREFECT_API_AUTH_STRING", "MLFLOW_TRACKING_PASSWORD", "LABEL_STUDIO_API_KEY"):
        monkeypatch.setenv(variable, "not:right")
    (root / ".gitignore").unlink()
    found = faults(helmetloop("doctor", "--json", cwd=root, fails=True))
    fixes = {"git": ".gitignore", "hub": "helmetloop up", "scheduler": "helmetloop up"}
    fixes |= {"prefect": "PREFECT_API_AUTH", "mlflow": "MLFLOW_TRACKING", "label-studio": "LABEL_STUDIO_API_KEY"}
    assert found.keys() == fixes.keys()
    assert all(fix in found[check] for check, fix in fixes.items())


def test_broken_settings_are_a_fault_and_do_not_stop_down(helmetloop, workspace):
    (workspace.root / "site.yaml").write_text("camras: []")
    assert "camras" in faults(helmetloop("doctor", "--json", cwd=workspace.root, fails=True))["site.yaml"]
    assert helmetloop("down", cwd=workspace.root).stdout == "Nothing was running.\n"
