"""HTTP cameras: a snapshot for each request, or an MJPEG stream. The answer tells which."""

import errno
import re
import ssl
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from datetime import UTC, datetime
from functools import cache

import httpx

from pipeline.cameras.deadline import stall
from pipeline.cameras.sources import CameraError, CameraFrame, Source, connection_error
from pipeline.core.errors import UserError
from pipeline.core.images import Pixels, admit_image

MAX_PICTURE_BYTES = 50_000_000
SNAPSHOTS_PER_SECOND = 2
MJPEG_FRAMES_PER_SECOND = 10

_JPEG_START = b"\xff\xd8\xff"
# Many cameras announce one boundary and send another, and the end marker alone also ends an EXIF preview.
_JPEG_END = re.compile(rb"\xff\xd9(?=[\0\s]{0,1000}--)")


def web_frames(source: Source) -> Generator[CameraFrame, None, None]:
    """Frames until a `CameraError`. Ours is raised after the handler, since httpx's holds the password."""
    try:
        with closing(_pictures(source)) as pictures:
            for index, (jpeg, pixels) in enumerate(pictures):
                yield CameraFrame(pixels, datetime.now(UTC), index, str(source), jpeg, source.masks)
        failure = connection_error(source, "disconnected")
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        failure = _explain(error, source)
    raise failure


def _pictures(source: Source) -> Generator[tuple[bytes, Pixels], None, None]:
    # Unlike a client, a transport logs no address, follows no redirect and asks no proxy: each could leak a password.
    with httpx.HTTPTransport(verify=_trusted_certificates()) as transport:
        while True:
            asked = time.monotonic()
            with closing(_get(transport, source)) as response:
                _check_status(response, source)
                if response.headers.get("content-type", "").lower().startswith("multipart/"):
                    yield from _mjpeg(response, source)
                    return
                picture = _snapshot(response, source)
            yield picture
            time.sleep(max(0, asked + 1 / SNAPSHOTS_PER_SECOND - time.monotonic()))


def _get(transport: httpx.HTTPTransport, source: Source) -> httpx.Response:
    """Log in only as the camera asks: a basic login, sent unasked, would show the password to the network."""
    url, username, password = source.login()
    request = httpx.Request("GET", url, extensions={"timeout": httpx.Timeout(source.timeout).as_dict()})
    response = transport.handle_request(request)
    if response.status_code != 401 or not username:
        return response
    response.close()
    response.request = request
    if not any(offer.lower().startswith("digest ") for offer in response.headers.get_list("www-authenticate")):
        return transport.handle_request(next(httpx.BasicAuth(username, password or "").auth_flow(request)))
    digest = httpx.DigestAuth(username, password or "").auth_flow(request)
    next(digest)
    try:
        request = digest.send(response)
    except (KeyError, ValueError, NotImplementedError):
        raise CameraError(
            source, "unreadable", "its kind of digest login is unknown. Set it to MD5 or SHA-256."
        ) from None
    return transport.handle_request(request)


def _check_status(response: httpx.Response, source: Source) -> None:
    status = response.status_code
    if status in (401, 403):
        raise connection_error(source, "wrong password")
    if status in (400, 404):
        raise connection_error(source, "not found")
    if 300 <= status < 400:
        raise CameraError(source, "not found", "the camera redirects. Give the address that it leads to.")
    if status != 200:
        raise CameraError(source, "unreadable", f"the camera answered with HTTP {status}. Check its own log.")


def _snapshot(response: httpx.Response, source: Source) -> tuple[bytes, Pixels]:
    content, started = bytearray(), time.monotonic()
    for chunk in response.iter_raw():
        content += chunk
        _check_limits(source, len(content), started)
    try:
        return admit_image(bytes(content))
    except UserError as error:
        raise CameraError(source, "unreadable", f"the answer is {error}. Give a snapshot or MJPEG address.") from None


def _mjpeg(response: httpx.Response, source: Source) -> Iterator[tuple[bytes, Pixels]]:
    buffer, last_frame, due = bytearray(), time.monotonic(), 0.0
    for chunk in response.iter_raw():
        searched = max(0, len(buffer) - 1004)
        buffer += chunk
        _check_limits(source, len(buffer), last_frame)
        while end := _JPEG_END.search(buffer, searched):
            content = bytes(buffer[max(0, buffer.find(_JPEG_START)) : end.end()])
            buffer, searched = buffer[end.end() :], 0
            if (now := time.monotonic()) < due:
                continue
            try:
                picture = admit_image(content)
            except UserError:  # one damaged picture does not end a stream
                continue
            due = max(due + 1 / MJPEG_FRAMES_PER_SECOND, now)
            yield picture
            last_frame = time.monotonic()


def _check_limits(source: Source, size: int, since: float) -> None:
    if size > MAX_PICTURE_BYTES:
        raise CameraError(
            source, "unreadable", f"no picture ends within {MAX_PICTURE_BYTES // 10**6} MB. Check the address."
        )
    if time.monotonic() - since > source.timeout:  # a trickle of bytes would keep this thread for ever
        raise stall(source, source.timeout)


@cache
def _trusted_certificates() -> ssl.SSLContext:
    return ssl.create_default_context()


def _explain(error: Exception, source: Source) -> CameraError:
    if isinstance(error, httpx.TimeoutException):
        return stall(source, source.timeout)
    if not isinstance(error, httpx.ConnectError):
        if isinstance(error, httpx.ReadError | httpx.WriteError) or "peer closed" in str(error):
            return connection_error(source, "disconnected")
        return CameraError(
            source, "unreadable", "the address or the answer is not HTTP. Check the address and its port."
        )
    if f"[Errno {errno.ECONNREFUSED}]" in str(error):
        return connection_error(source, "refused")
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return CameraError(
            source, "unreachable", "its certificate is not trusted. Name it, or its issuer's, in SSL_CERT_FILE."
        )
    return CameraError(source, "unreachable", f"{error}. Check the host name and the network.")
