"""The routes that devices call."""

import threading
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Path, Request, Response
from fastapi.responses import FileResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from pipeline.core.messages import Enrolment, Report, Welcome
from pipeline.release import devices, signing, steering
from pipeline.store.store import Store
from pipeline.store.tables.release import Device

router = APIRouter()
_judging = threading.Lock()


def _store(request: Request) -> Store:
    store: Store = request.app.state.store
    return store


OpenStore = Annotated[Store, Depends(_store)]
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def _caller(store: OpenStore, bearer: Bearer) -> Device:
    if bearer and (device := devices.authenticate(store, bearer.credentials)):
        return device
    raise HTTPException(401, "The credential is unknown or revoked.", {"WWW-Authenticate": "Bearer"})


Caller = Annotated[Device, Depends(_caller)]


@router.post("/enrolments")
def enrol(store: OpenStore, enrolment: Enrolment) -> Welcome:
    """Trade a one-time token for a credential."""
    if welcome := devices.enrol(store, enrolment):
        return welcome
    raise HTTPException(401, "The token is unknown, used, expired or revoked.")


@router.get("/metadata/timestamp.json")
def timestamp(store: OpenStore, _: Caller) -> Response:
    """The one TUF file that has no version in its name."""
    return _metadata(store, "timestamp", None)


@router.get("/metadata/{version}.{role}.json")
def versioned(store: OpenStore, _: Caller, version: Annotated[int, Path(ge=1, lt=2**63)], role: str) -> Response:
    """A TUF root, snapshot or targets file."""
    return _metadata(store, role, version)


@router.get("/targets/{digest}")
def target(store: OpenStore, device: Caller, digest: str) -> FileResponse:
    """A file that is published for the caller's fleet, whole or from a `Range`."""
    with store.read() as session:
        if digest not in signing.published_files(session, device.fleet):
            raise HTTPException(404, "No such file is published for this fleet.")
    return FileResponse(store.artifacts.path(digest), media_type="application/octet-stream")


@router.post("/reports", status_code=204)
def report(store: OpenStore, device: Caller, report: Report) -> None:
    """Record what the caller runs, and act on it if a rollout is under way."""
    devices.record_report(store, device, report)
    # Judging reads the whole fleet, so reports do not queue for it. One that is passed over counts at the next.
    if _judging.acquire(blocking=False):
        try:
            steering.steer(store)
        finally:
            _judging.release()


def _metadata(store: Store, role: str, version: int | None) -> Response:
    with store.read() as session:
        if content := signing.read_metadata(session, role, version):
            return Response(content, media_type="application/json", headers={"Cache-Control": "no-store"})
    raise HTTPException(404, "No such metadata.")
