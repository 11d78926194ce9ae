"""The hub's web application."""

from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from pipeline.core.watching import MAX_UPLOAD_BYTES
from pipeline.store.store import Store
from pipeline.web import devices, edge
from pipeline.web.console.routes import add_console

MAX_BODY_BYTES = 64 * 1024
LARGER_BODIES = {"/uploads/": MAX_UPLOAD_BYTES, "/camera/shapes": 2**20}


def create_hub(store: Store) -> FastAPI:
    """The application for one workspace."""
    # FastAPI's own documentation pages load scripts from the internet.
    hub = FastAPI(openapi_url=None, docs_url=None, redoc_url=None)
    hub.state.store = store
    hub.include_router(devices.router)
    hub.include_router(edge.router)
    add_console(hub)

    @hub.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @hub.middleware("http")
    async def limit_body(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        if "transfer-encoding" in request.headers:
            return JSONResponse({"detail": "Send a Content-Length."}, 411)
        larger = (size for start, size in LARGER_BODIES.items() if request.scope["path"].startswith(start))
        limit = next(larger, MAX_BODY_BYTES)
        if int(request.headers.get("content-length", 0)) > limit:
            return JSONResponse({"detail": f"A body may hold {limit} bytes."}, 413)
        return await answer(request)

    @hub.exception_handler(RequestValidationError)
    async def explain(_: Request, error: RequestValidationError) -> Response:
        # The default answer quotes the input, which may be a secret.
        causes = (f"{'.'.join(map(str, cause['loc']))}: {cause['msg']}" for cause in error.errors())
        return JSONResponse({"detail": "; ".join(causes)}, 422)

    return hub
