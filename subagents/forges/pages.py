"""Addresses of pull requests and workflow runs."""

import re
from dataclasses import dataclass

from subagents.git.remote import Remote, parse_remote

_REST = r"(?:[/?#]\S*)?"
_PULL = re.compile(
    rf"(https?://\S+?)/(?:pulls?|-/merge_requests)/(\d{{1,9}}){_REST}", re.IGNORECASE | re.ASCII
)
_NUMBER = re.compile(r"(?:pr ?)?#(\d{1,9})", re.IGNORECASE | re.ASCII)
_RUN = re.compile(
    r"(https?://\S+?)/actions/runs/(\d{1,20})(?:/attempts/(\d{1,9}))?(?:/job/(\d{1,20}))?" + _REST,
    re.IGNORECASE | re.ASCII,
)
_MAX_URL_LENGTH = 1000


@dataclass(frozen=True)
class PullPage:
    number: int
    # None for a bare `#142`.
    remote: Remote | None


@dataclass(frozen=True)
class RunPage:
    remote: Remote
    run: int
    attempt: int | None = None
    job: int | None = None


def pull_page(text: str | None) -> PullPage | None:
    number = _NUMBER.fullmatch(_bare(text))
    if number:
        return PullPage(int(number[1]), None)
    found = _PULL.fullmatch(_bare(text))
    remote = found and _remote(found[1])
    return PullPage(int(found[2]), remote) if found and remote else None


def run_page(text: str | None) -> RunPage | None:
    found = _RUN.fullmatch(_bare(text))
    if not found or not (remote := _remote(found[1])):
        return None
    attempt, job = (int(part) if part else None for part in found.group(3, 4))
    return RunPage(remote, int(found[2]), attempt, job)


def _bare(text: str | None) -> str:
    return "" if not text or len(text) > _MAX_URL_LENGTH else text.strip().strip("<>\"'`")


def _remote(url: str) -> Remote | None:
    return parse_remote(url.replace("://www.", "://"))
