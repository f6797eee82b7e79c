"""What a pull request of Gofer's needs, going by the forge."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from subagents.automation.comments import command_in, words_after_mention
from subagents.forges.facts import PROOF_STATUS, Comment, CommitCheck, PullRequest
from subagents.tools.forge.posting import Poster
from subagents.tools.forge.replies import is_by_a_person, mark_of_reply_to

_SMALL_TALK = re.compile(r"(?i)(?:lgtm|looks good(?: to me)?|thanks|thank you|\+1|[\s,.!👍🎉])+")
_MOST_REMARKS = 10


@dataclass(frozen=True)
class Remark:
    """What people with write access have said in one comment or thread, with no answer yet."""

    comments: Sequence[Comment]

    @property
    def last(self) -> Comment:
        return self.comments[-1]


@dataclass(frozen=True, kw_only=True)
class Chores:
    """The work of one round."""

    has_conflict: bool = False
    failing_checks: Sequence[str] = ()
    # The proof's words, if it is no success.
    proof_text: str = ""
    remarks: Sequence[Remark] = ()

    @property
    def needs_a_change(self) -> bool:
        return bool(self.has_conflict or self.failing_checks or self.proof_text)


async def checks_of(poster: Poster, sha: str, branch: str | None = None) -> list[CommitCheck]:
    """Return the checks that count for a commit, without Gofer's own proof."""
    all_checks = await poster.forge.all_checks(sha)
    return [each for each in all_checks if each.counts_for(branch) and each.name != PROOF_STATUS]


def failing_among(checks: Sequence[CommitCheck]) -> list[str]:
    return [check.name for check in checks if check.state == "failing"]


async def awaits_required_check(poster: Poster, base: str, checks: Sequence[CommitCheck]) -> bool:
    """Return whether the protection of the branch `base` wants a check that has not begun."""
    protection = await poster.forge.protection(base)
    names = [PROOF_STATUS, *(check.name for check in checks)]
    patterns = protection.checks.values() if protection else ()
    return not all(any(re.fullmatch(pattern, name) for name in names) for pattern in patterns)


async def failing_on_base_too(poster: Poster, pull: PullRequest, failing: Sequence[str]) -> bool:
    """Return whether each of these checks fails on the newest commit of the pull request's base."""

    def job_of(name: str) -> str:  # Gitea puts the event that started a job after its name.
        return name.removesuffix(" (push)").removesuffix(" (pull_request)")

    history = await poster.forge.history(pull.base)
    if not history:
        return False
    on_base = failing_among(await checks_of(poster, history[0].sha, pull.base))
    return set(map(job_of, failing)) <= set(map(job_of, on_base))


async def open_remarks(poster: Poster, number: int) -> list[Remark]:
    """Return the oldest few remarks. What anyone without write access says is never read."""
    forge = poster.forge
    account = await forge.account() or ""
    comments = await forge.comments(await forge.issue(number, is_pull=True))
    answered = await poster.marks_in(comments)
    waiting: dict[object, list[Comment]] = {}
    for comment in comments:
        place = comment.thread.id if comment.thread else comment.key
        words = words_after_mention(comment, account)
        is_command = words is not None and command_in(words) != "request"
        if mark_of_reply_to(comment) in answered:
            waiting.pop(place, None)
            continue
        is_remark = is_by_a_person(comment) and comment.about != "approved" and not is_command
        is_remark = is_remark and not _SMALL_TALK.fullmatch(comment.body)
        if is_remark and await forge.may_write(comment.author):
            waiting.setdefault(place, []).append(comment)
    return [Remark(said) for said in waiting.values()][:_MOST_REMARKS]
