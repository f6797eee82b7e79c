"""Errors whose text is ready for the user: it names the cause and the fix."""

import errno
import logging
import os

CHECK_HOME = "Check that GOFER_HOME is a folder that Gofer may write to, on a disk with free space."

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
_NO_FOLDER = (errno.ENOTDIR, errno.EEXIST)
_UNWRITABLE = (errno.EROFS, errno.EACCES, errno.EPERM, *_DISK_FULL, *_NO_FOLDER)


# This ends a denial that an agent reads. It is left off when a person reads the denial.
NO_WAY_ROUND = " Do not try another way round it."


class GoferError(Exception):
    """The job failed. The text is shown to the user as it is."""


class UsageError(GoferError):
    """The call or the settings are wrong, so the job never started."""


class GitError(GoferError):
    """Git could not read a repository."""


class ModelError(GoferError):
    """No model gave a usable answer."""


class ContextOverflow(ModelError):
    """The request was more than the model's context holds. A shorter one may be answered."""


class LimitError(GoferError):
    """A budget, a rate or a size limit stopped the job."""


class Denied(GoferError):
    """The permissions or a person said no."""


def describe_failure(error: BaseException) -> str | None:
    """Return the message that a user should see for `error`, or None if it is a bug in Gofer."""
    if isinstance(error, GoferError):
        return str(error)
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(describe_failure, error.exceptions)), None)
    if isinstance(error, OSError) and error.errno in _UNWRITABLE:
        # In a failed rename, `filename2` is the target.
        file = error.filename2 or error.filename
        name = f" {os.path.basename(file)}" if isinstance(file, str | os.PathLike) else ""
        return f"Cannot write{name} ({error.strerror}). {CHECK_HOME}"
    return None


def describe_any_failure(error: BaseException) -> str:
    """Return a message for any error. A bug is logged and gets a general message.

    This is for work that carries on after one of its parts has failed.
    """
    reason = describe_failure(error)
    if reason:
        return reason
    logging.getLogger(__name__).error("Gofer hit a bug.", exc_info=error)
    return f"Gofer hit a bug ({type(error).__name__})."
