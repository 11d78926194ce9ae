import pytest

from pipeline.core.errors import UserError
from pipeline.labeling.annotators import add_annotator, list_annotators, remove_annotator
from tests.support.labeling import GUESS, HEAD_BOX, Desk, hire, log_in, regions


def test_a_removed_annotator_is_locked_out_and_their_labels_keep_their_name(desk):
    person, [(frame, task)] = hire(desk.server), desk.queue()
    theirs = Desk(desk.store, desk.server, token=person["token"])
    theirs.submit(task, regions(HEAD_BOX))
    invitation = theirs.call("GET", "/api/invite")["token"]
    with pytest.raises(UserError, match="has a login already"):
        add_annotator(desk.server, person["login"].upper())

    remove_annotator(desk.store, desk.server, person["login"].removesuffix("@localhost"))
    assert log_in(desk.server, person["login"], person["password"]) is None
    assert theirs.http.get("/api/projects/").status_code == 401
    assert desk.call("GET", "/api/invite")["token"] != invitation
    desk.submit(task, regions(GUESS), was_cancelled=True)
    desk.call("DELETE", f"/api/annotations/{desk.submit(task, [])}/")
    desk.sync()
    assert desk.labels()[frame].author == person["login"]
    [listed] = [row for row in list_annotators(desk.store, desk.server) if row["login"] == person["login"]]
    assert (listed["active"], listed["frames"], listed["agreement"]) == (False, 1, None)


def test_a_wrong_name_is_refused_with_its_cause(desk):
    with pytest.raises(UserError, match="no spaces"):
        add_annotator(desk.server, "Li Wei")
    with pytest.raises(UserError, match="refuses to sign up li@plant"):
        add_annotator(desk.server, "li@plant")
    with pytest.raises(UserError, match="Nobody has the login"):
        remove_annotator(desk.store, desk.server, "nobody")
    with pytest.raises(UserError, match="owner cannot be deleted"):
        remove_annotator(desk.store, desk.server, "admin")
