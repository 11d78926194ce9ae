from tests.support.releases import hub, releases

__all__ = ["hub", "releases"]
