"""Where a device's alarms go besides its hub. These are set on the device alone, so no hub can run or redirect them."""

import os
import shlex
import shutil
import signal
import ssl
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self
from urllib.parse import unquote, urlsplit

import httpx
from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from pipeline.core.errors import UserError
from pipeline.core.settings.cameras import split_login
from pipeline.core.watching import AlarmMessage

ACTION_SECONDS = 60
TIMEOUT_SECONDS = 10
DEFAULT_TOPIC = "helmetloop/alarms"


class RejectedError(UserError):
    """A receiver that is up refused this one item, and may take the next."""


def is_rejection(status: int) -> bool:
    """Whether an HTTP error may be about the item, and not that the receiver is down or busy."""
    return status not in (408, 429, 502, 503, 504)


class LocalAction:
    """A program, run with no shell. It finds the alarm in its environment, never in its arguments."""

    def __init__(self, command: str) -> None:
        try:
            self._arguments = shlex.split(command)
        except ValueError as error:
            raise UserError(f"--on-alarm cannot be split into words: {error}.") from None
        if not self._arguments or not shutil.which(self._arguments[0]):
            raise UserError(f"--on-alarm {command!r} starts with no program that can be run. Give its whole path.")

    def start(self, alarm: AlarmMessage, on_end: Callable[[str | None], None]) -> None:
        """Return once it is running. `on_end` gets what went wrong with it, or None."""
        # The agent's own variables hold its token and its cameras' passwords.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HELMETLOOP_")}
        environment |= {"HELMETLOOP_ALARM": alarm.model_dump_json(), "HELMETLOOP_CAMERA": alarm.camera}
        silent = subprocess.DEVNULL
        try:
            process = subprocess.Popen(self._arguments, stdin=silent, stdout=silent, env=environment, process_group=0)
        except OSError as error:
            on_end(f"{self._arguments[0]} did not start: {error.strerror}.")
        else:
            threading.Thread(target=lambda: on_end(self._finish(process)), daemon=True).start()

    def _finish(self, process: subprocess.Popen[bytes]) -> str | None:
        try:
            code = process.wait(ACTION_SECONDS)
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            return f"{self._arguments[0]} was ended after {ACTION_SECONDS} s."
        return f"{self._arguments[0]} failed with exit code {code}." if code else None


class Webhook:
    """An address that gets each alarm as a JSON POST. Its path is often a secret, so no message shows it."""

    def __init__(self, url: str) -> None:
        try:
            self._url = httpx.URL(url)
        except httpx.InvalidURL:
            self._url = httpx.URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise UserError(
                "Give --webhook as https://[USER:PASSWORD@]HOST/PATH, with any `#` or `/` in a login as %XX."
            )
        secure = self._url.scheme == "https"  # a proxy would read plain HTTP
        self._http = httpx.Client(timeout=TIMEOUT_SECONDS, verify=ssl.create_default_context(), trust_env=secure)

    def send(self, alarm_id: str, content: bytes) -> None:
        """Raise `UserError` unless it answers with success."""
        headers = {"Content-Type": "application/json", "Idempotency-Key": alarm_id}
        try:
            with self._http.stream("POST", self._url, content=content, headers=headers) as response:
                status = response.status_code
        except httpx.HTTPError as error:
            raise UserError(f"no answer from {self._url.host} ({error or type(error).__name__}).") from None
        if not response.is_success:
            raise (RejectedError if is_rejection(status) else UserError)(f"{self._url.host} answered {status}.")


class Broker:
    """An MQTT 5 topic. Older versions of the protocol acknowledge a message even when they refuse it."""

    def __init__(self, url: str) -> None:
        address, self._username, self._password = split_login(url)
        try:
            parts = urlsplit(address)
            self._secure, self._host = parts.scheme == "mqtts", parts.hostname or ""
            self._port = parts.port or (8883 if self._secure else 1883)
            usable = parts.scheme in ("mqtt", "mqtts") and self._host
        except ValueError:
            usable = False
        if not usable or set("#+?") & set(unquote(address)):
            raise UserError("Give --mqtt as mqtt[s]://[USER:PASSWORD@]HOST[:PORT][/TOPIC], with no wildcard in TOPIC.")
        self._topic = unquote(parts.path[1:]) or DEFAULT_TOPIC

    def send(self, _: str, content: bytes) -> None:
        """Raise `UserError` unless the broker acknowledges it. Alarms are rare, so each has its own connection."""
        client = mqtt.Client(CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
        client.connect_timeout = TIMEOUT_SECONDS
        client.username_pw_set(self._username, self._password)
        if self._secure:
            client.tls_set_context(ssl.create_default_context())
        answers: list[ReasonCode] = []
        client.on_connect = client.on_publish = lambda _client, _data, _about, reason, _more: answers.append(reason)
        try:
            client.connect(self._host, self._port, keepalive=TIMEOUT_SECONDS)
            self._await(client, answers, "the login")
            client.publish(self._topic, content, qos=1)
            self._await(client, answers, f"topic {self._topic}")
        except OSError as error:
            raise UserError(f"no answer from {self._host}:{self._port} ({error}).") from None
        finally:
            client.disconnect()

    def _await(self, client: mqtt.Client, answers: list[ReasonCode], subject: str) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not answers and time.monotonic() < deadline and client.loop() == MQTTErrorCode.MQTT_ERR_SUCCESS:
            pass
        if not answers:
            raise UserError(f"{self._host}:{self._port} does not answer as an MQTT 5 broker.")
        if (reason := answers.pop()).is_failure:
            raise UserError(f"{self._host}:{self._port} refused {subject}: {reason}.")


@dataclass(frozen=True)
class Outlets:
    """Those that a device has."""

    action: LocalAction | None = None
    webhook: Webhook | None = None
    broker: Broker | None = None

    @classmethod
    def of(cls, command: str | None, webhook: str | None, broker: str | None) -> Self:
        """From a command line and two addresses. Raises `UserError` for one that could never work."""
        return cls(
            LocalAction(command) if command else None,
            Webhook(webhook) if webhook else None,
            Broker(broker) if broker else None,
        )
