"""The error that front ends show as one line."""


class UserError(Exception):
    """Something the user can put right. The message names the cause and the fix, and holds no secret."""
