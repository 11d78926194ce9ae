from tests.support.harvest import site

__all__ = ["site"]
