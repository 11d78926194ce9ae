"""Logging in and out, and changing one's password."""

import threading
from typing import Annotated

from fastapi import Depends, Form, HTTPException, Request, Response

from pipeline.app import users
from pipeline.store.store import Store
from pipeline.web.console.access import Viewer, cookie_name, same_origin, session_token
from pipeline.web.console.pages import go_to, new_router, render
from pipeline.web.console.throttle import WINDOW_SECONDS
from pipeline.web.devices import OpenStore

public, router = new_router(), new_router()
Field = Annotated[str, Form(max_length=users.MAX_PASSWORD)]

_hashing = threading.Semaphore(2)
"""Each check takes 32 MB and a core, which the devices' requests need too."""


@public.get("/login")
def login_page(request: Request, next: str = "/") -> Response:
    """The one page that needs no login."""
    return render(request, "login", next=next, name="", cause=None)


@public.post("/login", dependencies=[Depends(same_origin)])
def log_in(
    request: Request, store: OpenStore, name: Field, password: Field, next: Annotated[str, Form()] = "/"
) -> Response:
    """Start a session and go on to `next`."""
    try:
        _check(request, store, name, password)
    except HTTPException as error:
        return render(request, "login", error.status_code, next=next, name=name, cause=error.detail)
    return _with_session(request, store, name, go_to(next))


@router.post("/logout")
def log_out(request: Request, store: OpenStore) -> Response:
    """End this browser's session."""
    users.close_session(store, session_token(request))
    response = go_to("/login")
    response.delete_cookie(cookie_name(store))
    return response


@router.get("/account")
def account_page(request: Request) -> Response:
    """One's own login."""
    return render(request, "account", shortest=users.MIN_PASSWORD)


@router.post("/account")
def change_password(request: Request, store: OpenStore, user: Viewer, old: Field, new: Field) -> Response:
    """Only this browser stays logged in."""
    _check(request, store, user.name, old)
    users.set_password(store, user.name, new)
    return _with_session(request, store, user.name, go_to("/account?done=password"))


def _check(request: Request, store: Store, name: str, password: str) -> None:
    caller = request.client.host if request.client else "", users.plain_name(name)
    if not request.app.state.throttle.admit(*caller):
        raise HTTPException(429, f"Too many wrong passwords. Try again in {WINDOW_SECONDS // 60} minutes.")
    with _hashing:
        if not users.check_password(store, name, password):
            raise HTTPException(403, "The name or the password is wrong.")
    request.app.state.throttle.forgive(*caller)


def _with_session(request: Request, store: Store, name: str, response: Response) -> Response:
    # The browser's own word for its scheme holds behind a TLS proxy that the hub was never told of.
    secure = request.headers.get("origin", str(request.url)).startswith("https:")
    lifetime = int(users.SESSION_LIFETIME.total_seconds())
    response.set_cookie(cookie_name(store), users.open_session(store, name), lifetime, secure=secure, httponly=True)
    return response
