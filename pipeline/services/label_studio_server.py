"""Runs Label Studio on the port given or, given none, only migrates its database.

Label Studio's own environment runs this file as a script, so it imports nothing of helmetloop. It stands in for
`label-studio start`, which moves to another port without failing and has no switch for some calls home.
"""

import gc
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

# The pages name outside hosts for scripts, tips and news. With this header a browser contacts none of them.
OWN_HOST_ONLY = ("Content-Security-Policy", "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:")


def main() -> None:
    """Settings and the login come from the environment."""
    gc.disable()  # loading makes millions of objects that all stay
    _load_django()
    if sys.argv[1:]:
        _ensure_login(os.environ["LOGIN_EMAIL"], os.environ["LOGIN_PASSWORD"], os.environ["LOGIN_TOKEN"])
        _offer_by_priority()
        _serve({"127.0.0.1", os.environ["LISTEN_ON"]} - {""}, int(sys.argv[1]))


def _load_django() -> None:
    import django
    import label_studio
    from django.conf import settings
    from django.core.management import call_command
    from django.db import connection
    from django.db.migrations.executor import MigrationExecutor

    sys.path.insert(0, str(Path(label_studio.__file__).parent))
    os.environ["DJANGO_SETTINGS_MODULE"] = "label_studio.core.settings.label_studio"
    # Writers queue for the lock. By default one that has read first fails with "database is locked".
    settings.DATABASES["default"]["OPTIONS"].update(
        timeout=60, transaction_mode="IMMEDIATE", init_command="PRAGMA journal_mode=WAL"
    )
    django.setup()
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        call_command("migrate", verbosity=0)
    connection.close()


def _ensure_login(email: str, password: str, token: str) -> None:
    from django.db import transaction
    from organizations.models import Organization
    from rest_framework.authtoken.models import Token
    from users.models import User

    with transaction.atomic():
        user = User.objects.filter(email=email).first() or User.objects.create_user(email=email, password=password)
        if not Token.objects.filter(user=user, key=token).exists():
            Token.objects.filter(user=user).delete()
            Token.objects.create(user=user, key=token)
        if user.active_organization is None:
            user.active_organization = Organization.create_organization(created_by=user, title="helmetloop")
            user.save(update_fields=["active_organization"])


def _offer_by_priority() -> None:
    """Make "Label All Tasks" take the highest priority first, where it would take the oldest task.

    Label Studio's own ordered queue ignores locks, so it would give every annotator the same task.
    """
    from django.db.models import F
    from projects.functions import next_task

    first_unlocked = next_task._get_first_unlocked
    order = F("data__priority").desc(nulls_last=True), "id"
    next_task._get_first_unlocked = lambda tasks, user: first_unlocked(tasks.order_by(*order), user)


def _serve(addresses: set[str], port: int) -> None:
    from django.conf import settings
    from django.core.servers import basehttp
    from django.core.wsgi import get_wsgi_application
    from django.urls import get_resolver

    settings.INTERNAL_PORT = str(port)
    settings.SESSION_COOKIE_NAME = f"label-studio-{port}"  # cookies ignore ports, and workspaces share a host
    label_studio = get_wsgi_application()
    get_resolver().resolve("/health/")  # loads every view now, so that a fault stops the start

    def application(environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
        if environ["PATH_INFO"].startswith("/heidi-tips"):  # this route would call GitHub
            start_response("404 Not Found", [("Content-Type", "application/json"), ("Content-Length", "2")])
            return [b"{}"]
        body: Iterable[bytes] = label_studio(
            environ, lambda status, headers: start_response(status, [*headers, OWN_HOST_ONLY])
        )
        return body

    logging.getLogger("django.server").disabled = True  # the access log would hold invitation links
    gc.freeze()
    gc.enable()
    basehttp.WSGIRequestHandler.disable_nagle_algorithm = True  # or each reply waits 40 ms for an acknowledgement
    servers = [basehttp.ThreadedWSGIServer((address, port), basehttp.WSGIRequestHandler) for address in addresses]
    for server in servers:
        server.set_app(application)
        threading.Thread(target=server.serve_forever, daemon=True).start()
    threading.Event().wait()  # once the main thread ends, Python refuses to start the pools that views use


if __name__ == "__main__":
    main()
