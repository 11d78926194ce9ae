"""The local action, a webhook and a real MQTT broker, through the dispatcher."""

import getpass
import json
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

from pipeline.cameras.readers import CameraFrame
from pipeline.core.errors import UserError
from pipeline.edge import outlets
from pipeline.edge.outlets import Outlets
from tests.support.bundles import scene
from tests.support.devices import an_alarm, station, webhook_receiver
from tests.support.programs import require
from tests.support.releases import wait_for
from tests.support.rtsp import free_port

FRAME = CameraFrame(scene()[0], datetime.now(UTC), 0, "gate")


def device_with(folder, command=None, webhook=None, broker=None):
    device = station(folder, outlets=Outlets.of(command, webhook, broker))
    return device.dispatcher, device.runtime.problems


def test_local_action_gets_a_cameras_name_as_text_and_none_of_the_agents_secrets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HELMETLOOP_TOKEN", "hl1_secret")
    name = "Gate 'A'; $(touch made) `touch made`"
    dispatcher, _ = device_with(tmp_path, "sh -c 'env > draft; mv draft \"its env\"'")
    dispatcher.raise_alarm(an_alarm(camera=name), FRAME)
    wait_for((tmp_path / "its env").exists)
    seen = dict(line.split("=", 1) for line in (tmp_path / "its env").read_text().splitlines() if "=" in line)
    assert seen["HELMETLOOP_CAMERA"] == json.loads(seen["HELMETLOOP_ALARM"])["camera"] == name
    assert "HELMETLOOP_TOKEN" not in seen
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(("command", "problem"), [("false", "exit code 1"), ("sleep 600", "was ended after")])
def test_local_action_that_fails_or_hangs_is_reported_and_costs_no_alarm(tmp_path, monkeypatch, command, problem):
    monkeypatch.setattr(outlets, "ACTION_SECONDS", 0.1 if "sleep" in command else 60)
    dispatcher, problems = device_with(tmp_path, command)
    dispatcher.raise_alarm(an_alarm(), FRAME)
    assert dispatcher.spool.waiting()["alarm"] == 1
    assert problem in wait_for(problems)[0]


def test_webhook_gets_each_alarm_after_an_outage_and_one_that_it_refuses_blocks_no_other(tmp_path):
    down = True
    with webhook_receiver(lambda alarm: 503 if down else 400 if alarm["score"] < 0.5 else 200) as (url, accepted):
        dispatcher, problems = device_with(tmp_path, webhook=url.replace("://", "://ann:p%40ss@"))
        for number, score in ((1, 0.1), (2, 0.9)):
            dispatcher.raise_alarm(an_alarm(number, score=score), FRAME)
        assert not dispatcher.deliver("webhook")
        assert problems() == ["Webhook: 127.0.0.1 answered 503."]
        down = False
        assert dispatcher.deliver("webhook") and dispatcher.deliver("webhook")
    [(headers, alarm)] = accepted
    assert headers["Idempotency-Key"] == alarm["id"] == an_alarm(2).id
    assert headers["Authorization"] == "Basic YW5uOnBAc3M="
    assert len(list((tmp_path / "spool").glob("*.webhook.*"))) == 1


@contextmanager
def mosquitto(folder, port):
    """`ann` may use the topics under `plant/`."""
    (folder / "acl").write_text("user ann\ntopic plant/#\n")
    subprocess.run([require("mosquitto_passwd"), "-c", "-b", folder / "logins", "ann", "p@ss#1"], check=True)
    settings = f"listener {port} 127.0.0.1\nuser {getpass.getuser()}\npassword_file logins\nacl_file acl\n"
    (folder / "mosquitto.conf").write_text(settings)
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen([require("mosquitto"), "-c", "mosquitto.conf"], cwd=folder, stderr=log) as broker,
    ):
        try:
            wait_for(lambda: " running" in (folder / "log").read_text())
            yield
        finally:
            broker.kill()


def test_alarm_waits_until_a_real_broker_has_accepted_it(tmp_path):
    def refusal(login, topic):
        dispatcher, problems = device_with(tmp_path, broker=f"mqtt://{login}@127.0.0.1:{port}/{topic}")
        dispatcher.deliver("mqtt")
        assert "p@ss" not in str(problems())
        return "".join(problems())

    port, received = free_port(), []
    device_with(tmp_path, broker="mqtt://127.0.0.1")[0].raise_alarm(an_alarm(camera="锅炉/#"), FRAME)
    assert "no answer" in refusal("ann:p@ss#1", "plant/alarms")
    with mosquitto(tmp_path, port):
        listener = Client(CallbackAPIVersion.VERSION2)
        listener.username_pw_set("ann", "p@ss#1")
        listener.on_subscribe = listener.on_message = lambda *given: received.append(given[2])
        listener.connect("127.0.0.1", port)
        listener.subscribe("plant/#")
        wait_for(lambda: listener.loop(0.05) or received)
        assert "refused the login" in refusal("ann:wrong", "plant/alarms")
        assert "refused topic office" in refusal("ann:p@ss#1", "office")
        assert refusal("ann:p@ss#1", "plant/alarms") == ""
        wait_for(lambda: listener.loop(0.05) or received[1:])
    assert (received[1].topic, json.loads(received[1].payload)["camera"]) == ("plant/alarms", "锅炉/#")
    assert not list((tmp_path / "spool").glob("*.mqtt.*"))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (("no-such-siren --loud", None, None), "no program"),
        (("sh -c 'open", None, None), "cannot be split"),
        ((None, "127.0.0.1/hook?key=s3cret", None), "Give --webhook"),
        ((None, "http://ann:s3cret#1@127.0.0.1/", None), "Give --webhook"),
        ((None, None, "tcp://ann:s3cret@127.0.0.1"), "Give --mqtt"),
        ((None, None, "mqtt://127.0.0.1:port"), "Give --mqtt"),
        ((None, None, "mqtt://127.0.0.1/plant/#"), "wildcard"),
    ],
)
def test_outlet_that_could_never_work_is_refused_at_the_start(given, message):
    with pytest.raises(UserError, match=message) as raised:
        Outlets.of(*given)
    assert "s3cret" not in str(raised.value)
