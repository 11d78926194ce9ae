"""Opening the store from a command or a flow. The imports wait for the call, so that commands start quickly."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipeline.store.store import Store


def open_store() -> "Store":
    """The store of the workspace that holds the current folder, with its settings as they are now."""
    from pipeline.core.workspace import Workspace
    from pipeline.store.store import Store

    return Store(Workspace.find())
