"""Following `site.yaml`, which people edit while the hub runs."""

import copy
from typing import Annotated

from fastapi import Depends, Request

from pipeline.core.errors import UserError
from pipeline.core.workspace import Workspace
from pipeline.store.store import Store


def settings_fault(request: Request) -> str | None:
    """The mistake for which this request's `CurrentStore` has older settings, if there is one."""
    return getattr(request.state, "settings_fault", None)


def _current(request: Request) -> Store:
    """The store with the last settings that were valid. A half-made edit must not stand in the way of a rollback."""
    store: Store = copy.copy(request.app.state.store)
    edited = Workspace(store.workspace.root)
    try:
        edited.site  # noqa: B018
    except UserError as error:
        request.state.settings_fault = str(error)
    else:
        store.workspace = edited
        request.app.state.store = store
    return store


CurrentStore = Annotated[Store, Depends(_current)]
