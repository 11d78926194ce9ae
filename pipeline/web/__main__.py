"""`python -m pipeline.web --port P`: the hub of the workspace that holds the current folder."""

import argparse
import gc
import sys

import uvicorn

from pipeline.app.upkeep import start_upkeep
from pipeline.app.users import first_login
from pipeline.core.errors import UserError
from pipeline.core.workspace import Workspace
from pipeline.release.signing import publish
from pipeline.store.store import Store
from pipeline.web.hub import create_hub


def main() -> None:
    """Serve until stopped, by default on loopback."""
    parser = argparse.ArgumentParser(prog="python -m pipeline.web", description="Serve the console and the devices.")
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--host", default="127.0.0.1", help="Another address needs a TLS proxy in front of it.")
    options = parser.parse_args()
    try:
        store = Store(Workspace.find())
        publish(store)  # what was signed before a long stop or a restore would be refused
        first_login(store)
    except UserError as error:
        sys.exit(f"Error: {error}")
    start_upkeep(store)
    gc.freeze()  # or each full collection walks every imported library, in the middle of a request
    uvicorn.run(create_hub(store), host=options.host, port=options.port, access_log=False, timeout_graceful_shutdown=2)


if __name__ == "__main__":
    main()
