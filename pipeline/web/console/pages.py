"""Rendering pages, and the headers and error page that every answer of the console gets."""

import re
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, PackageLoader, StrictUndefined
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException

from pipeline.app.users import has_role
from pipeline.core.errors import Outage, UserError
from pipeline.store.tables.base import now
from pipeline.web.console.access import form_token
from pipeline.web.console.wording import FILTERS
from pipeline.web.settings import settings_fault

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; media-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

PageNumber = Annotated[int, Query(ge=1, le=1_000_000)]

_templates = Environment(
    loader=PackageLoader("pipeline.web.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(FILTERS)


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    """A page. Besides `values` it has the `user`, what they `may` do, and the `token` for their forms."""
    user = getattr(request.state, "user", None)
    page = _templates.get_template(f"{template}.html").render(
        request=request,
        user=user,
        may=lambda role: user is not None and has_role(user, role),
        token=form_token(request),
        settings_fault=settings_fault(request),
        now=now(),
        **values,
    )
    return HTMLResponse(page, status)


def go_to(path: str) -> RedirectResponse:
    """Send the browser on to a page of the console, and never to another site."""
    return RedirectResponse(path if re.fullmatch(r"/(?![/\\])[!-~]*", path) else "/", 303)


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        answer = super().get_route_handler()

        async def answer_a_person(request: Request) -> Response:
            try:
                if "\0" in "".join([*request.path_params.values(), *request.query_params.values()]):
                    raise HTTPException(404, "There is no such page.")  # PostgreSQL refuses to compare it
                response = await answer(request)
            except HTTPException as error:
                response = _refusal(request, error.status_code, error.detail)
            except RequestValidationError as error:
                causes = (f"{cause['loc'][-1]}: {cause['msg']}" for cause in error.errors())
                response = _refusal(request, 422, "; ".join(causes))
            except Outage as error:
                response = _refusal(request, 503, str(error))
            except UserError as error:
                response = _refusal(request, 404 if request.method == "GET" else 409, str(error))
            except OperationalError:
                response = _refusal(request, 503, "The catalog does not answer. Run `helmetloop doctor` on the hub.")
            for name, value in HEADERS.items():
                response.headers.setdefault(name, value)
            return response

        return answer_a_person


def _refusal(request: Request, status: int, cause: str) -> Response:
    if status != 401:
        return render(request, "refusal", status, cause=cause)
    if request.method != "GET":
        return go_to("/login?done=expired")
    return go_to("/login?next=" + quote(request.url.path + (f"?{request.url.query}" if request.url.query else "")))


new_router = partial(APIRouter, route_class=_Route)
