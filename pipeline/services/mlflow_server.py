"""Runs MLflow's tracking server, behind its login, on the port given. Its data goes in the current folder.

`mlflow server` would load MLflow twice, in a supervisor and in its one worker, for twice the start-up and memory.
"""

import gc
import os
import sys
from pathlib import Path

import uvicorn

# With one worker the login cache is never stale. Without it every request pays for a password hash.
AUTH_SETTINGS = """\
[mlflow]
default_permission = NO_PERMISSIONS
database_uri = sqlite:///logins.db
auth_cache_ttl_seconds = 600
"""
DATABASE = "sqlite:///mlflow.db"
ARTIFACT_ROOT = "mlflow-artifacts:/"


def main() -> None:
    """The login comes from the environment."""
    gc.disable()  # loading makes millions of objects that all stay
    settings = Path("logins.ini")
    settings.write_text(AUTH_SETTINGS)
    os.environ.update(MLFLOW_AUTH_CONFIG_PATH=str(settings), MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")

    from mlflow.environment_variables import _MLFLOW_SGI_NAME
    from mlflow.server import auth, constants, handlers

    os.environ.update(
        {
            _MLFLOW_SGI_NAME.name: "uvicorn",
            constants.BACKEND_STORE_URI_ENV_VAR: DATABASE,
            constants.REGISTRY_STORE_URI_ENV_VAR: DATABASE,
            constants.ARTIFACT_ROOT_ENV_VAR: ARTIFACT_ROOT,
            constants.ARTIFACTS_DESTINATION_ENV_VAR: str(Path("artifacts").resolve()),
            constants.SERVE_ARTIFACTS_ENV_VAR: "true",
        }
    )
    handlers.initialize_backend_stores(DATABASE, DATABASE, ARTIFACT_ROOT)
    application = auth.create_app()
    gc.freeze()
    gc.enable()
    uvicorn.run(application, host="127.0.0.1", port=int(sys.argv[1]), access_log=False, timeout_graceful_shutdown=5)


if __name__ == "__main__":
    main()
