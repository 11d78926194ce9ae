"""Who is asking, whether they may, and whether they meant to."""

import hmac
from collections.abc import Callable
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, HTTPException, Request

from pipeline.app.users import has_role, session_user
from pipeline.core.files import hash_bytes
from pipeline.store.store import Store
from pipeline.store.tables.users import Role, User
from pipeline.web.devices import OpenStore


def cookie_name(store: Store) -> str:
    """Cookies ignore ports, so two workspaces on one machine need two names."""
    return f"helmetloop-{hash_bytes(bytes(store.workspace.root))[:8]}"


def session_token(request: Request) -> str:
    """Empty if the browser has none."""
    return request.cookies.get(cookie_name(request.app.state.store), "")


def form_token(request: Request) -> str:
    """What each form sends back. Only a page of this session can know it, and it does not give the cookie away."""
    return hmac.new(session_token(request).encode(), b"form", "sha256").hexdigest()


def same_origin(request: Request) -> None:
    """Refuse what a browser sends for another site's page. `Sec-Fetch-Site` holds even if a proxy changes `Host`."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site != "same-origin" and (site or (origin and urlsplit(origin).netloc != request.headers.get("host"))):
        raise HTTPException(403, "This request came from another site's page, so nothing was done.")


def _user(request: Request, store: OpenStore) -> User:
    if user := session_user(store, session_token(request)):
        request.state.user = user
        return user
    raise HTTPException(401)


async def logged_in(request: Request, user: Annotated[User, Depends(_user)]) -> User:
    """The person. Anything but a GET must also come from a form that the console gave them."""
    if request.method != "GET":
        same_origin(request)
        if not hmac.compare_digest(str((await request.form()).get("token")).encode(), form_token(request).encode()):
            raise HTTPException(403, "That page is from an earlier login, so nothing was done. Reload it.")
    return user


Viewer = Annotated[User, Depends(logged_in)]


def _needing(role: Role) -> Callable[[User], User]:
    def check(user: Viewer) -> User:
        if not has_role(user, role):
            raise HTTPException(403, f"This needs the role {role}, and {user.name} has the role {user.role}.")
        return user

    return check


Engineer = Annotated[User, Depends(_needing("engineer"))]
Manager = Annotated[User, Depends(_needing("release-manager"))]
