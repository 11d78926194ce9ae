"""`python -m pipeline.web --port P`: the hub of the workspace that holds the current folder."""

import argparse
import sys

import uvicorn

from pipeline.core.errors import UserError
from pipeline.core.workspace import Workspace
from pipeline.release.signing import publish
from pipeline.store.store import Store
from pipeline.web.hub import create_hub


def main() -> None:
    """Serve on loopback until stopped."""
    parser = argparse.ArgumentParser(prog="python -m pipeline.web", description="Serve releases to edge devices.")
    parser.add_argument("--port", type=int, required=True)
    port = parser.parse_args().port
    try:
        store = Store(Workspace.find())
        publish(store)  # what was signed before a long stop or a restore would be refused
    except UserError as error:
        sys.exit(f"Error: {error}")
    uvicorn.run(create_hub(store), host="127.0.0.1", port=port, access_log=False, timeout_graceful_shutdown=2)


if __name__ == "__main__":
    main()
