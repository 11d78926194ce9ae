from tests.support.console import console
from tests.support.releases import hub, releases

__all__ = ["console", "hub", "releases"]
