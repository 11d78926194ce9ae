"""The routes by which devices pull their cameras and deliver what they saw."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, TypeVar

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from pydantic import ValidationError

from pipeline.app import alarms
from pipeline.app.alarm_marks import keep_late_frame
from pipeline.app.assignments import cameras_of, orders_for
from pipeline.core.detections import Detections
from pipeline.core.errors import Outage, UserError
from pipeline.core.messages import Message
from pipeline.core.watching import AlarmMessage, FrameMessage, HardCaseMessage, Medium
from pipeline.mining.offers import offer, offer_audit
from pipeline.store.store import Store
from pipeline.store.tables.release import Device
from pipeline.web.devices import Caller, OpenStore
from pipeline.web.settings import CurrentStore, settings_fault

router = APIRouter()
Parsed = TypeVar("Parsed", bound=Message)


async def _body(request: Request, _: Caller) -> bytes:
    """FastAPI reads a declared body before it authenticates, and these are large."""
    return await request.body()


def _valid(request: Request, _: Caller, store: CurrentStore) -> Store:
    """Older settings could undo a mask on a device, which keeps its orders and its frames until the hub is right."""
    if settings_fault(request):
        raise HTTPException(503, "The hub's site.yaml has a mistake.")
    return store


Body = Annotated[bytes, Depends(_body)]
ValidStore = Annotated[Store, Depends(_valid)]


@router.get("/orders")
def orders(store: ValidStore, device: Caller) -> Response:
    """The caller's cameras, mutes and settings."""
    content = orders_for(store, device).model_dump_json()
    return Response(content, media_type="application/json", headers={"Cache-Control": "no-store"})


@router.post("/uploads/alarms", status_code=204)
def alarm(store: OpenStore, device: Caller, body: Body) -> None:
    """Take an `AlarmMessage`."""
    alarms.record_alarm(store, device.name, _parse(AlarmMessage, body))


@router.post("/uploads/alarms/{alarm_id}/{medium}", status_code=204)
def alarm_medium(store: CurrentStore, device: Caller, alarm_id: str, medium: Medium, body: Body) -> None:
    """Take the JPEG or the MP4 of an alarm that the caller has sent."""
    with _refusing():
        alarms.record_medium(store, device.name, alarm_id, medium, body)
        keep_late_frame(store, alarm_id)


@router.post("/uploads/hard-cases", status_code=204)
def hard_case(store: ValidStore, device: Caller, body: Body) -> None:
    """Offer a `HardCaseMessage` to the harvest's selection."""
    case = _parse(HardCaseMessage, body)
    _require_watcher(store, device, case.camera)
    with _refusing():
        offer(
            store,
            camera=case.camera,
            captured_at=case.captured_at,
            jpeg=case.jpeg,
            hardness=case.hardness,
            reason=case.reason,
            predictions=Detections.from_rows(row.model_dump() for row in case.predictions),
            model=case.model,
        )


@router.post("/uploads/audit-frames", status_code=204)
def audit_frame(store: ValidStore, device: Caller, body: Body) -> None:
    """Offer a `FrameMessage` to the audit."""
    frame = _parse(FrameMessage, body)
    _require_watcher(store, device, frame.camera)
    with _refusing():
        offer_audit(store, camera=frame.camera, captured_at=frame.captured_at, jpeg=frame.jpeg)


def _require_watcher(store: Store, device: Device, camera: str) -> None:
    if all(one.name != camera for one in cameras_of(store, device)):
        raise HTTPException(403, "That camera is not assigned to this device.")


def _parse(kind: type[Parsed], body: bytes) -> Parsed:
    try:
        return kind.model_validate_json(body)
    except ValidationError as error:
        raise HTTPException(422, str(error)) from None


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except Outage:  # the device keeps what it could not deliver
        raise HTTPException(503, "The hub's storage does not answer.") from None
    except UserError as error:
        raise HTTPException(422, str(error)) from None
