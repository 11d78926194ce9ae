"""The error that front ends show as one line."""


class UserError(Exception):
    """Something the user can put right. The message names the cause and the fix, and holds no secret."""


class Outage(UserError):
    """A server failed. The same request may succeed later, so a sender keeps what it could not deliver."""
