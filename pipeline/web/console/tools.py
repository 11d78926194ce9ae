"""The servers that the console links to instead of rebuilding them."""

from typing import NamedTuple

from fastapi import Request

from pipeline.core.settings.services import Endpoint, is_loopback
from pipeline.services.addresses import annotators_url, server_url
from pipeline.store.store import Store


class Tool(NamedTuple):
    """One on the hub's loopback is not `reachable` for a browser on another machine."""

    url: str
    reachable: bool


def tool_links(request: Request, store: Store) -> dict[str, Tool]:
    """The servers that have an address."""
    urls = {
        "Label Studio": annotators_url(store.workspace),
        "MLflow": server_url(store.workspace, "mlflow"),
        "Prefect": server_url(store.workspace, "prefect"),
    }
    # A proxy passes on the name that the browser asked for, or the browser's address, or both.
    on_hub = is_loopback(request.url.hostname) and is_loopback(request.client and request.client.host)
    return {name: Tool(url, on_hub or not Endpoint(url).is_local) for name, url in urls.items() if url}
