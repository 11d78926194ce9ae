"""The console's logins, and the browsers that are logged in."""

import re
from datetime import timedelta
from functools import cache
from secrets import token_hex, token_urlsafe
from typing import Any, get_args

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session
from werkzeug.security import check_password_hash, generate_password_hash

from pipeline.core.errors import UserError
from pipeline.core.files import hash_bytes
from pipeline.store.catalog import insert
from pipeline.store.store import Store
from pipeline.store.tables.base import now
from pipeline.store.tables.users import Role, User, UserSession

ROLES: tuple[Role, ...] = get_args(Role)
FIRST_USER = "admin"
MIN_PASSWORD, MAX_PASSWORD = 12, 200
SESSION_LIFETIME = timedelta(hours=12)


def first_login(store: Store) -> tuple[str, str] | None:
    """The name and password of the release manager that a catalog without logins gets, for as long as they work."""
    password = store.workspace.secrets.ensure("console-password", _new_password)
    with store.read() as session:
        empty = session.scalar(select(User.name).limit(1)) is None
    if empty:
        _insert(store, FIRST_USER, "release-manager", password)
    return (FIRST_USER, password) if check_password(store, FIRST_USER, password) else None


def add_user(store: Store, name: str, role: str) -> dict[str, str]:
    """Make a login, and return its `name`, `role` and `password`. Only the password's hash is kept."""
    login, password = plain_name(name), _new_password()
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.@+-]{0,99}", login):
        raise UserError(f"{name!r} cannot be a login. Give an e-mail address, or a name such as li.wei.")
    if login == "helmetloop":
        raise UserError("The audit log keeps the name helmetloop for automatic steps. Choose another.")
    if not _insert(store, login, _role(role), password):
        raise UserError(f"{login} has a login already. For a new password, run `helmetloop users reset {login}`.")
    return {"name": login, "role": _role(role), "password": password}


def list_users(store: Store) -> list[dict[str, Any]]:
    """Each login's `name`, `role` and `created_at`."""
    with store.read() as session:
        return [
            {"name": user.name, "role": user.role, "created_at": user.created_at.isoformat(timespec="seconds")}
            for user in session.scalars(select(User).order_by(User.name))
        ]


def set_role(store: Store, name: str, role: str) -> dict[str, str]:
    """It holds from the person's next request."""
    with store.write() as session:
        user = _user(session, name)
        user.role = _role(role)
    return {"name": user.name, "role": user.role}


def set_password(store: Store, name: str, password: str | None = None) -> dict[str, str]:
    """Set a password, by default a drawn one, and log the person out everywhere."""
    password = _new_password() if password is None else password
    if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
        raise UserError(f"A password has {MIN_PASSWORD} to {MAX_PASSWORD} characters.")
    password_hash = generate_password_hash(password)
    with store.write() as session:
        user = _user(session, name)
        user.password_hash = password_hash
        session.execute(delete(UserSession).where(UserSession.user_name == user.name))
    return {"name": user.name, "role": user.role, "password": password}


def remove_user(store: Store, name: str) -> str:
    """Delete a login with its sessions, and return its name. The audit log keeps that."""
    with store.write() as session:
        user = _user(session, name)
        if session.scalar(select(func.count(User.name))) == 1:  # or the first login would come back
            raise UserError(f"{user.name} is the only login. Add another first, with `helmetloop users add`.")
        session.delete(user)
    return user.name


def check_password(store: Store, name: str, password: str) -> bool:
    """An unknown name takes as long to refuse as a wrong password."""
    with store.read() as session:
        known = session.scalar(select(User.password_hash).where(User.name == plain_name(name)))
    return check_password_hash(known or _nobodys_hash(), password) and known is not None


def open_session(store: Store, name: str) -> str:
    """The token for the browser of someone who gave their password."""
    token = token_urlsafe()
    with store.write() as session:
        session.execute(delete(UserSession).where(UserSession.expires_at <= now()))
        holder = _user(session, name).name
        session.add(UserSession(token_hash=_hash(token), user_name=holder, expires_at=now() + SESSION_LIFETIME))
    return token


def session_user(store: Store, token: str) -> User | None:
    """Whose session this is, while it lasts."""
    current = UserSession.token_hash == _hash(token), UserSession.expires_at > now()
    with store.read() as session:
        return session.scalar(select(User).join(UserSession).where(*current))


def close_session(store: Store, token: str) -> None:
    """Log one browser out."""
    with store.write() as session:
        session.execute(delete(UserSession).where(UserSession.token_hash == _hash(token)))


def has_role(user: User, role: Role) -> bool:
    """Whether they have this role or a higher one."""
    return ROLES.index(user.role) >= ROLES.index(role)


def plain_name(name: str) -> str:
    """A name as it is stored. A phone's keyboard adds capitals and spaces."""
    return "".join(filter(str.isprintable, name)).strip().lower()


def _insert(store: Store, name: str, role: Role, password: str) -> bool:
    row = {"name": name, "role": role, "password_hash": generate_password_hash(password)}
    with store.write() as session:
        return bool(session.scalar(insert(session, User).values(row).on_conflict_do_nothing().returning(User.name)))


def _user(session: Session, name: str) -> User:
    if user := session.get(User, plain_name(name)):
        return user
    raise UserError(f"Nobody has the login {name!r}. `helmetloop users list` shows them.")


def _role(text: str) -> Role:
    for role in ROLES:
        if role == re.sub(r"[ _]", "-", text.strip().lower()):
            return role
    raise UserError(f"{text!r} is no role. Choose from: {', '.join(ROLES)}.")


def _new_password() -> str:
    return token_hex(10)


@cache
def _nobodys_hash() -> str:
    return generate_password_hash(token_hex())


def _hash(token: str) -> str:
    return hash_bytes(token.encode())
