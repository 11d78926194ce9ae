"""A device's requests to its hub."""

import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from secrets import token_urlsafe

import httpx
from pydantic import ValidationError
from tuf.api.exceptions import DownloadHTTPError, LengthOrHashMismatchError
from tuf.api.metadata import TargetFile  # type: ignore[attr-defined]
from tuf.ngclient.fetcher import FetcherInterface

from pipeline.core.errors import UserError
from pipeline.core.files import hash_bytes
from pipeline.core.messages import Enrolment, Report, Token, Welcome
from pipeline.edge.state import DeviceFolder, Identity

TIMEOUT_SECONDS = 20
MAX_ANSWER_BYTES = 2_000_000


class RefusedError(UserError):
    """An enrolment or a credential that trying again will not mend."""


class HubClient(FetcherInterface):
    """One hub. A lost connection raises `httpx.HTTPError`, an error status `DownloadHTTPError`."""

    def __init__(self, hub: str, credential: str) -> None:
        secure = hub.lower().startswith("https:")
        self._http = httpx.Client(
            base_url=hub,
            # A compressed answer could grow past its limit before being counted, and has no offsets to resume from.
            headers={"Authorization": f"Bearer {credential}", "Accept-Encoding": "identity"},
            timeout=TIMEOUT_SECONDS,
            verify=_authorities(),
            trust_env=secure,  # a proxy would read plain HTTP
        )

    def close(self) -> None:
        """Release the connections."""
        self._http.close()

    def enrol(self, enrolment: Enrolment) -> Welcome:
        """Use a token."""
        body = self.post("/enrolments", json=enrolment.model_dump())
        try:
            return Welcome.model_validate_json(body)
        except ValidationError:
            raise UserError(f"{self._http.base_url} does not answer as a helmetloop hub. Check the address.") from None

    def report(self, report: Report) -> None:
        """Tell the hub what is running."""
        self.post("/reports", json=report.model_dump())

    def get(self, path: str) -> bytes:
        """The body of one of the hub's routes."""
        with self._request("GET", path) as response:
            return _read(response)

    def post(self, path: str, json: object = None, content: bytes | None = None) -> bytes:
        """Send JSON or bytes to one of the hub's routes, and return its answer."""
        with self._request("POST", path, json=json, content=content) as response:
            return _read(response)

    def download(self, target: TargetFile, folder: Path) -> bytes:
        """A target, checked against its signed length and hash. What a cut connection leaves in `folder` is resumed."""
        digest = target.hashes["sha256"]
        part = folder / digest
        folder.mkdir(exist_ok=True)
        with part.open("ab") as file:
            if (have := file.tell()) < target.length:
                with self._request("GET", f"/targets/{digest}", headers={"Range": f"bytes={have}-"}) as response:
                    if response.status_code != httpx.codes.PARTIAL_CONTENT:  # a proxy may ignore the range
                        file.truncate(0)
                        file.seek(0)
                    for chunk in response.iter_raw():
                        file.write(chunk)
                        if file.tell() > target.length:
                            break
        content = part.read_bytes()
        try:
            target.verify_length_and_hashes(content)
        except LengthOrHashMismatchError:
            part.unlink()
            raise UserError(f"The hub's {target.path} does not match its signed length and hash.") from None
        return content

    def _fetch(self, url: str) -> Iterator[bytes]:
        with self._request("GET", url) as response:
            yield from response.iter_raw()

    @contextmanager
    def _request(
        self,
        method: str,
        url: str,
        json: object = None,
        content: bytes | None = None,
        headers: dict[str, str] | None = None,
    ) -> Iterator[httpx.Response]:
        with self._http.stream(method, url, json=json, content=content, headers=headers) as response:
            if response.status_code == httpx.codes.UNAUTHORIZED:
                raise RefusedError(
                    "The hub refuses this device: its token is used or expired, or it was revoked. "
                    "Get a new token with `helmetloop fleet enroll`."
                )
            if not response.is_success:
                raise DownloadHTTPError(f"The hub answered {response.status_code} to {url}.", response.status_code)
            yield response


def _read(response: httpx.Response) -> bytes:
    """A body, or the start of an endless one, which then fails to parse."""
    body = bytearray()
    for chunk in response.iter_raw():
        body += chunk
        if len(body) > MAX_ANSWER_BYTES:
            break
    return bytes(body)


@cache
def _authorities() -> ssl.SSLContext:
    """The system's, which include a company's own. Reading them takes longer than a poll."""
    return ssl.create_default_context()


def enrol(folder: DeviceFolder, token: Token) -> None:
    """Give the device the identity that a token offers, unless it has it."""
    token_hash, known = hash_bytes(token.secret.encode()), folder.read().identity
    if known and known.token_hash == token_hash:
        return
    with folder.change() as state:
        # Tied to the token, so that no hub is ever sent a credential that was offered to another.
        state.enrolment_seed = state.enrolment_seed or token_urlsafe()
        credential = hash_bytes(f"{state.enrolment_seed}{token.hub}{token.secret}".encode())
    with closing(HubClient(token.hub, credential)) as client:
        welcome = client.enrol(Enrolment(secret=token.secret, credential=credential))
    if hash_bytes(welcome.root.encode()) != token.root:
        raise RefusedError(f"{token.hub} has another root of trust than the token. Check which hub answers there.")
    with folder.change() as state:
        state.identity = Identity(**welcome.model_dump(), hub=token.hub, credential=credential, token_hash=token_hash)
        state.enrolment_seed = None
