"""The results that any kind of job can have. A front end renders these, and each kind's own."""

from dataclasses import dataclass

from subagents.core.events import FileProduced


@dataclass(frozen=True)
class JobFailed:
    error: BaseException


@dataclass(frozen=True)
class JobNotice:
    """A few plain sentences, the address of what they are about, and any file that goes along."""

    text: str
    url: str | None = None
    file: FileProduced | None = None


@dataclass(frozen=True)
class JobInterrupted:
    """Gofer went down during work that is not safe to repeat."""

    # Whether a reply to the message goes on with the work.
    takes_replies: bool = False
    # The addresses of the pull requests that the work has, which may be news to its owner.
    pull_requests: tuple[str, ...] = ()


@dataclass(frozen=True)
class RequestWithdrawn:
    """Replaces a request for approval whose process has died."""


@dataclass(frozen=True)
class ResultFollows:
    """Replaces a status that the result could not replace."""


@dataclass(frozen=True)
class NothingToReport:
    """Replaces the status of a job that ended without a result."""
