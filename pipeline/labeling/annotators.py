"""Annotators' logins, and how far their labels agree with other people's."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime
from itertools import combinations, groupby
from secrets import token_hex
from typing import Any

from sqlalchemy import case, exists, func, select
from sqlalchemy.orm import aliased

from pipeline.core.detections import Detections
from pipeline.core.errors import UserError
from pipeline.core.settings.services import Endpoint
from pipeline.labeling.agreement import agree, match
from pipeline.labeling.client import call, connect, explained, http_client, logins
from pipeline.labeling.outcomes import latest_of_each
from pipeline.labeling.sync import sync_labels
from pipeline.store.store import Store
from pipeline.store.tables.frames import Annotation
from pipeline.store.tables.labeling import Opinion, Review


def add_annotator(server: Endpoint, name: str) -> dict[str, str]:
    """Make a login, and return its `login` and `password`. The password is stored nowhere but in Label Studio."""
    form = {"email": _login(name), "password": token_hex(10)}
    with explained(server), http_client(server) as browser:
        client = connect(server)
        if form["email"] in logins(client).values():
            raise UserError(f"{form['email']} has a login already. For a new password, remove it and add it again.")
        # The API makes users without a password, so join by the invitation link, as a person would.
        page = f"/user/signup/?token={call(client, 'GET', 'api/invite')['token']}"
        browser.get(page).raise_for_status()
        headers = {"X-CSRFToken": browser.cookies.get("csrftoken") or "", "Referer": server.url}
        if not browser.post(page, data=form, headers=headers).is_redirect:
            raise UserError(f"Label Studio refuses to sign up {form['email']}. Check the address, or try another.")
    return {"login": form["email"], "password": form["password"]}


def remove_annotator(store: Store, server: Endpoint, name: str) -> str:
    """Collect a person's last labels, then delete their login, which is returned. Their labels keep their name."""
    login = _login(name)
    sync_labels(store, server)
    with explained(server):
        client = connect(server)
        ids = {email: id for id, email in logins(client).items()}
        if login not in ids:
            raise UserError(f"Nobody has the login {login}. `helmetloop annotators list` shows them.")
        client.users.delete(ids[login])
        # Every member can read the invitation link, and could join again with it.
        call(client, "POST", "api/invite/reset-token")
    return login


def list_annotators(store: Store, server: Endpoint) -> list[dict[str, Any]]:
    """Everybody who has a login or has labelled, as of the last sync. docs/ml-engineers.md has the keys."""
    with explained(server):
        current = set(logins(connect(server)).values())
    return [row | {"active": row["login"] in current} for row in annotator_figures(store, also=current)]


def annotator_figures(store: Store, since: datetime | None = None, also: Iterable[str] = ()) -> list[dict[str, Any]]:
    """From the catalog alone: everybody who has labelled `since` then, and the logins in `also`."""
    tallies = _tally(store, since)
    rows = []
    for login in sorted({*also, *tallies}):
        tally = tallies[login]
        agreement = round(tally["matched"] / tally["compared"], 3) if tally["compared"] else None
        counts = {key: tally[key] for key in ("frames", "doubled", "rushed", "reviewed", "overruled")}
        rows.append({"login": login, "agreement": agreement, **counts})
    return rows


def _login(name: str) -> str:
    """Label Studio wants an e-mail address, and sends nothing to it."""
    login = name.strip().lower()
    if not re.fullmatch(r"[a-z0-9][\w.+-]{0,63}(@[\w.-]{1,180})?", login, re.ASCII):
        raise UserError(
            f"{name!r} cannot be a login. Give an e-mail address, or a name such as li.wei, with no spaces."
        )
    return login if "@" in login else f"{login}@localhost"


def _tally(store: Store, since: datetime | None) -> dict[str, Counter[str]]:
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    recent = [Opinion.submitted_at >= since] if since else []
    rushed = case((Opinion.rushed, Opinion.frame_id))
    counts = select(Opinion.annotator, func.count(Opinion.frame_id.distinct()), func.count(rushed.distinct()))
    other = aliased(Opinion)
    doubled = exists().where(other.frame_id == Opinion.frame_id, other.annotator != Opinion.annotator)
    was_reviewed = exists().where(Review.frame_id == Opinion.frame_id, Review.reviewer.is_not(None))
    compared = select(Opinion.frame_id).where(*recent, doubled | was_reviewed).correlate(None)
    settled = select(Annotation.frame_id, Annotation.boxes).join(Opinion, Opinion.frame_id == Annotation.frame_id)
    with store.read() as session:
        for login, frames, hasty in session.execute(counts.where(*recent).group_by(Opinion.annotator)):
            tallies[login].update(frames=frames, rushed=hasty)
        reviewed = dict(session.execute(settled.where(*recent, was_reviewed)).all())
        rows = select(Opinion.__table__).where(Opinion.frame_id.in_(compared)).order_by(Opinion.frame_id)
        opinions: Iterable[Any] = session.execute(rows)  # plain rows are quicker than objects
        for frame, own in groupby(opinions, key=lambda opinion: opinion.frame_id):
            _compare(latest_of_each(own), reviewed.get(frame), tallies)
    return tallies


def _compare(
    boxes: dict[str, Detections], reviewed: list[dict[str, Any]] | None, tallies: dict[str, Counter[str]]
) -> None:
    for pair in combinations(boxes, 2):
        mine, theirs = match(boxes[pair[0]], boxes[pair[1]])
        for login in pair:
            tallies[login].update(matched=int(mine.sum() + theirs.sum()), compared=len(mine) + len(theirs))
    for login in boxes:
        tallies[login]["doubled"] += len(boxes) > 1
        if reviewed is not None:
            tallies[login].update(reviewed=1, overruled=not agree(boxes[login], Detections.from_rows(reviewed)))
