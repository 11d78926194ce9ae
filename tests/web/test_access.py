"""Who may do what in the console."""

import re
from datetime import timedelta

from pipeline.app import users
from pipeline.release.audit import audit_log
from pipeline.store.tables.base import now
from pipeline.web.console import routes, throttle


def guarded(method, **values):
    """Every address of the console but the login page, so that a new one is tested too."""
    values = dict.fromkeys(("model", "fleet", "verdict", "device", "alarm"), "0" * 32) | values
    found = [route for module in routes.GUARDED for route in module.router.routes if method in route.methods]
    return [route.path.format(**values) + "?name=gate" for route in found]


def test_every_page_picture_and_action_needs_a_login(console):
    device = console.hub.enrolled()
    for client in (console.stranger(), device):
        for method in ("GET", "POST"):
            paths = guarded(method, alarm=console.alarm())
            assert len(paths) > 10
            for path in paths:
                answer = client.request(method, path)
                assert (answer.status_code, answer.headers["location"][:7], answer.content) == (303, "/login?", b"")


def test_each_role_may_do_only_its_own_and_a_change_holds_at_once(console):
    def allowed(client):
        paths = [path for path in guarded("POST") if not path.startswith("/logout")]
        return {re.search(r"(\w+)\?", path)[1] for path in paths if client.submit(path).status_code != 403}

    engineers = {"account", "shapes", "snapshot", "accept", "mark"}
    assert allowed(console.log_in("viewer")) == {"account"}
    assert allowed(console.log_in("engineer")) == engineers
    manager = console.log_in()
    assert allowed(manager) - engineers == {"approve", "reject", "shadow", "rollback", "pause", "resume", "exclude"}
    users.set_role(console.store, "rita", "viewer")
    assert allowed(manager) == {"account"}
    users.remove_user(console.store, "rita")
    assert manager.get("/").is_redirect


def test_a_form_counts_only_from_this_session_and_this_site(console, releases):
    manager, other = console.log_in(), console.log_in()
    approve = f"/models/{releases.candidate()}/default/approve"
    assert {manager.post(path, data={"token": "门"}).status_code for path in guarded("POST")} == {403}
    assert manager.post(approve).status_code == 403
    other.cookies = manager.cookies
    assert other.submit(approve).status_code == 403
    login = {"name": "rita", "password": console.passwords["rita"]}
    for header in ({"Sec-Fetch-Site": "same-site"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}):
        assert console.stranger(**header).post("/login", data=login).status_code == 403
        manager.headers = header
        assert manager.submit(approve).status_code == 403
    assert audit_log(console.store) == []
    manager.headers = {"Origin": console.hub.url}
    assert manager.submit(approve).is_redirect


def test_behind_a_tls_proxy_the_cookie_is_secure_and_redirects_name_no_host(console):
    browser = console.stranger(**{"Origin": "https://hub.example", "Sec-Fetch-Site": "same-origin"})
    for wanted, reached in {"/alarms?page=2": "/alarms?page=2", "//a.example": "/", "/\\a.example": "/"}.items():
        answer = browser.post("/login", data={"name": " Vic", "password": console.passwords["vic"], "next": wanted})
        assert answer.headers["location"] == reached
    assert {"Secure", "HttpOnly", "SameSite=lax"} <= set(answer.headers["set-cookie"].split("; "))


def test_guessing_is_limited_without_locking_anyone_else_out(console, monkeypatch):
    def attempt(password, name="rita", address="192.0.2.1"):
        client = console.stranger(**{"X-Forwarded-For": address})
        return client.post("/login", data={"name": name, "password": password}).status_code

    right = console.passwords["rita"]
    assert [attempt("wrong") for _ in range(6)] == [403] * 5 + [429]
    assert (attempt(right, "RITA"), attempt(right, address="192.0.2.2")) == (429, 303)
    assert attempt(console.passwords["vic"], "vic") == 303
    monkeypatch.setattr(throttle, "PER_ADDRESS", 6)
    assert (attempt("wrong", "nobody"), attempt("wrong", "somebody")) == (403, 429)
    monkeypatch.setattr(throttle, "WINDOW_SECONDS", 0)
    assert attempt(right) == 303


def test_a_session_ends_on_logout_a_new_password_or_age(console, monkeypatch):
    first, second, third = (console.log_in() for _ in range(3))
    cookies = dict(third.cookies)
    third.submit("/logout")
    third.cookies = cookies
    assert third.get("/").is_redirect

    old = console.passwords["rita"]
    assert first.submit("/account", old="wrong", new="twelve or more").status_code == 403
    assert "12 to 200" in first.submit("/account", old=old, new="short").text
    first.submit("/account", old=old, new="twelve or more")
    assert (first.get("/").status_code, second.get("/").status_code) == (200, 303)
    assert users.check_password(console.store, "rita", "twelve or more")
    monkeypatch.setattr(users, "now", lambda: now() + timedelta(hours=13))
    assert first.get("/").is_redirect
