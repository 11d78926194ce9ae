"""The scheduler process that `helmetloop up` starts."""

from pipeline.cli.connect import connect
from pipeline.core.workspace import Workspace


def main() -> None:
    """Serve the schedules of the workspace that holds the current folder."""
    workspace = Workspace.find()
    connect(workspace)
    from flows.schedules import serve_schedules

    serve_schedules(workspace)


if __name__ == "__main__":
    main()
