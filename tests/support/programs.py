"""Programs that some tests need besides Python."""

import os
import shutil

import pytest


def require(name):
    """The program's path. Without it a user's test is skipped, and CI fails."""
    if path := shutil.which(name):
        return path
    if os.environ.get("CI"):
        pytest.fail(f"CI must install {name}")
    pytest.skip(f"needs {name} on PATH")
