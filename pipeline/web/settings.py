"""Following `site.yaml`, which people edit while the hub runs."""

from typing import Annotated

from fastapi import Depends, Request

from pipeline.core.errors import UserError
from pipeline.store.store import Store


def settings_fault(request: Request) -> str | None:
    """The mistake for which this request's `CurrentStore` has older settings, if there is one."""
    return getattr(request.state, "settings_fault", None)


def _current(request: Request) -> Store:
    """The store with the last settings that were valid. A half-made edit must not stand in the way of a rollback."""
    store: Store = request.app.state.store
    try:
        store = request.app.state.store = store.with_fresh_settings()
    except UserError as error:
        request.state.settings_fault = str(error)
    return store


CurrentStore = Annotated[Store, Depends(_current)]
