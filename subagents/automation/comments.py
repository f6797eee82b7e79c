"""Finding the comments on a forge that are meant for Gofer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from subagents.forges.facts import Comment, PullRequest
from subagents.forges.forge import Forge
from subagents.store.base import now
from subagents.tools.forge.replies import is_by_a_person
from subagents.tools.forge.reviews import finding_in

TaskKind = Literal["review", "prove", "request", "reject"]

# A job's id is kept for a day, which is what keeps a comment from being answered twice. So no
# older comment may count.
OLDEST_COMMENT = timedelta(hours=12)
# A forge gives times in whole seconds, and by a clock of its own.
_CLOCK_TOLERANCE = timedelta(minutes=2)
_COMMAND = re.compile(r"(?:please,? )?/?(review|prove)(?: (?:this|it|again|please))*[ .!]*", re.I)
_REJECTION = re.compile(
    r"(?:no[,.]? )?(?:(?:this|that|it)(?: is|['’]s) (?:an? )?)?"
    r"(?:(?:reject(?:ed)?|false[ -]positive|not an? (?:bug|issue|problem)|won['’]?t ?fix"
    r"|intended|intentional|by design)(?: ?[-–—.,:;!]| \(|$)|👎)"
    r"(?!.*\b(?:but|however|though|agreed?)\b)",
    re.IGNORECASE,
)


@dataclass(frozen=True, kw_only=True)
class CommentTask:
    """A comment, and what it asks of Gofer."""

    kind: TaskKind
    number: int
    comment: Comment
    # What a request says after the mention, or the message of the finding that is rejected.
    text: str = ""
    # The severity of the finding that is rejected.
    severity: str = ""


def words_after_mention(comment: Comment, account: str) -> str | None:
    """Return what a comment says after the mention that it starts with, or None without one."""
    # People call a GitHub App by its name, without the `[bot]` of its account.
    name = re.escape(account.removesuffix("[bot]"))
    mention = re.match(rf"\s*@{name}(?:\[bot\])?(?![\w-]|[./]\w)[\s:,]*", comment.body, re.I)
    return comment.body[mention.end() :].strip() if mention else None


def command_in(words: str) -> TaskKind:
    command = _COMMAND.fullmatch(words)
    if not command:
        return "request"
    return "review" if command[1].lower() == "review" else "prove"


class CommentReader:
    """Reads one repository's new comments. It remembers only what spares it requests."""

    def __init__(self) -> None:
        self._last_read_at: datetime | None = None

    async def tasks(
        self, forge: Forge, pulls: Sequence[PullRequest], since: datetime
    ) -> list[CommentTask]:
        """Return what the comments written `since` a time ask for, whoever wrote them."""
        account = await forge.account()
        if account is None:
            return []
        started = now()
        since = max(since.replace(microsecond=0), started - OLDEST_COMMENT)
        # An address that stays the same for an hour can be answered with "not modified".
        hour = since.replace(minute=0, second=0, microsecond=0)
        comments = {
            comment.key: (number, comment) for number, comment in await forge.recent_comments(hour)
        }
        findings: dict[int, tuple[str, str]] = {}
        changed_since = max(since, self._last_read_at or since) - _CLOCK_TOLERANCE
        for pull in pulls:
            if pull.updated_at >= changed_since:  # Only this lists reviews and their threads.
                for comment in await forge.comments(await forge.issue(pull.number, is_pull=True)):
                    comments[comment.key] = (pull.number, comment)
                    is_gofers = comment.author == account and not is_by_a_person(comment)
                    finding = finding_in(comment.body) if is_gofers else None
                    if comment.thread and finding:
                        findings[comment.thread.id] = finding
        self._last_read_at = started
        tasks = (
            _task_in(number, comment, account, findings)
            for number, comment in comments.values()
            if comment.at >= since and is_by_a_person(comment)
        )
        return sorted(filter(None, tasks), key=lambda task: task.comment.at)

    def read_again(self) -> None:
        """Have the next reading take in everything, since not all of this one was acted on."""
        self._last_read_at = None


def _task_in(
    number: int, comment: Comment, account: str, findings: dict[int, tuple[str, str]]
) -> CommentTask | None:
    """Return what a comment asks for, if anything. `findings` has Gofer's, by their threads."""
    words = words_after_mention(comment, account)
    finding = findings.get(comment.thread.id) if comment.thread else None
    first_line = (comment.body if words is None else words).strip().partition("\n")[0].strip()
    if finding and _REJECTION.match(first_line):
        severity, message = finding
        return CommentTask(
            kind="reject", number=number, comment=comment, text=message, severity=severity
        )
    if words is None:
        return None
    return CommentTask(kind=command_in(words), number=number, comment=comment, text=words)
