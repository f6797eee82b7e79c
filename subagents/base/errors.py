"""Errors whose text is ready for the user: it names the cause and the fix."""


class GoferError(Exception):
    """The job failed."""


class UsageError(GoferError):
    """The call or the settings are wrong, so the job never started."""


class GitError(GoferError):
    """Git could not read a repository."""


class ModelError(GoferError):
    """No model gave a usable answer."""


class LimitError(GoferError):
    """A budget, a rate or a size limit stopped the job."""


class Denied(GoferError):
    """The permissions or a person said no."""
