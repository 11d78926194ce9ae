"""Every route of the console. All but the login page and the style pass through `logged_in`."""

from pathlib import Path

from fastapi import Depends, FastAPI
from fastapi.staticfiles import StaticFiles

from pipeline.web.console import account, alarms, cameras, data, overview, pictures, releases
from pipeline.web.console.access import logged_in
from pipeline.web.console.throttle import Throttle

GUARDED = overview, releases, cameras, alarms, data, pictures, account


def add_console(hub: FastAPI) -> None:
    """Serve the console from the hub's root."""
    hub.state.throttle = Throttle()
    hub.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    hub.include_router(account.public)
    for module in GUARDED:
        hub.include_router(module.router, dependencies=[Depends(logged_in)])
