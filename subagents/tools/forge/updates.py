"""Changing a pull request of Gofer's own: its title, its description, its state and reviewers."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

from subagents.base.errors import NO_WAY_ROUND, Denied, GoferError, UsageError
from subagents.base.text import one_line, shorten
from subagents.engine import Context
from subagents.forges.facts import ForgeError, without_draft_prefix
from subagents.forges.forge import Forge
from subagents.git.repository import Repository
from subagents.permissions import Action
from subagents.testing.claims import claims_passing
from subagents.tools.execution import authorize
from subagents.tools.forge import pulls
from subagents.tools.forge.descriptions import (
    notes_of,
    require_own_pull,
    revised_notes,
    with_notes,
)
from subagents.tools.forge.issues import MAX_TITLE
from subagents.tools.forge.posting import Poster, screened

TOOL = "update_pull_request"

_ACCOUNT = re.compile(r"\w[\w.-]{0,99}", re.ASCII)
_MOST_REVIEWERS = 15


@dataclass(frozen=True)
class PullUpdate:
    """What is to change in a pull request. An empty field changes nothing."""

    title: str
    notes: str
    is_ready: bool
    reviewers: Sequence[str]


@dataclass(frozen=True)
class _Step:
    """One write to a pull request."""

    # What it does, such as "change the title".
    action: str
    # What the approval shows of it.
    detail: str
    is_done: Callable[[], Awaitable[bool]]
    send: Callable[[], Awaitable[None]]


async def update_pull_request(
    context: Context, repository: Repository, number: int, update: PullUpdate
) -> str:
    """Make the changes that the pull request lacks, after one approval. Return what was done."""
    # Whoever may not open a pull request may not rewrite one either.
    opening = context.permissions.decide(Action(pulls.TOOL, "outside"))
    if opening.answer == "deny":
        raise Denied(f"Denied: {opening.reason}, and {TOOL} needs it.{NO_WAY_ROUND}")
    poster = await Poster.open(context, repository, TOOL)
    pull = await require_own_pull(poster.forge, number)
    steps = await _steps_for(context, poster.forge, number, update)
    steps = [step for step in steps if not await step.is_done()]
    if not steps:
        return f"{pull.url} has all of this already."

    actions = ", ".join(step.action for step in steps)
    details = [f"{pull.url}\n{pull.title}", *(step.detail for step in steps)]
    summary = f"Update {repository.name}{pull.reference}: {actions}"
    await authorize(context, Action(TOOL, "outside"), summary, "\n\n".join(details))
    await require_own_pull(poster.forge, number)  # It may have been merged during the approval.
    for index, step in enumerate(steps):
        try:
            await _send_once(poster, step, pull.url)
        except GoferError as error:
            done = ", ".join(earlier.action for earlier in steps[:index]) or "nothing"
            left = ", ".join(later.action for later in steps[index:])
            raise ForgeError(f"{error} Done: {done}. Not done: {left}.") from None
    return f"Updated {pull.url}. Done: {actions}."


async def _send_once(poster: Poster, step: _Step, url: str) -> None:
    """Take an approved step, unless it has been taken meanwhile."""

    async def find_done() -> str | None:
        return url if await step.is_done() else None

    async def send() -> str:
        await step.send()
        return f"{url} ({step.action})"

    await poster.send_once(find_done, send)


async def _steps_for(
    context: Context, forge: Forge, number: int, update: PullUpdate
) -> list[_Step]:
    """Return the writes that an update takes. Those that notify people come after the text."""
    steps = []
    if update.title.strip():
        steps.append(_title_step(context, forge, number, update.title))
    if update.notes.strip():
        steps.append(await _notes_step(context, forge, number, update.notes))
    if update.is_ready:
        steps.append(_ready_step(forge, number))
    for account in _accounts_of(update.reviewers):
        steps.append(_reviewer_step(forge, number, account))
    if not steps:
        raise UsageError("There is nothing to change. Give title, body, ready or reviewers.")
    return steps


def _title_step(context: Context, forge: Forge, number: int, typed: str) -> _Step:
    title = without_draft_prefix(" ".join(typed.split()))
    if not title or len(title) > MAX_TITLE:
        raise UsageError(f"Give a title of 1 to {MAX_TITLE} characters, not counting WIP:.")
    if claims_passing(title):
        raise UsageError("Only Gofer's own test run says that tests pass. Take that out of title.")
    title = screened(context, title)

    async def is_done() -> bool:
        return without_draft_prefix((await forge.pull(number)).title) == title

    send = partial(forge.retitle_pull, number, title)
    return _Step("change the title", f"New title: {title}", is_done, send)


async def _notes_step(context: Context, forge: Forge, number: int, typed: str) -> _Step:
    """Return the step that replaces the description, down to the report of the tests."""
    old_body = (await forge.issue(number, is_pull=True)).body
    notes = revised_notes(context, typed, old_body)
    if not notes:
        raise UsageError("Gofer reports the tests itself. In body, say what changed and why.")

    async def is_done() -> bool:
        return notes_of((await forge.issue(number, is_pull=True)).body) == notes

    async def send() -> None:
        body = (await forge.issue(number, is_pull=True)).body
        if notes_of(body) != notes_of(old_body):
            raise GoferError("Someone has edited the description meanwhile. Read it again first.")
        await forge.describe_pull(number, with_notes(body, notes))

    return _Step("change the description", f"New description:\n{notes}", is_done, send)


def _ready_step(forge: Forge, number: int) -> _Step:
    async def is_done() -> bool:
        return (await forge.pull(number)).is_ready

    detail = "It stops being a draft, which may notify its code owners."
    return _Step("mark it ready", detail, is_done, partial(forge.mark_ready, number))


def _reviewer_step(forge: Forge, number: int, account: str) -> _Step:
    async def is_done() -> bool:
        verdicts = await forge.review_verdicts(await forge.pull(number))
        last_stances = {verdict.reviewer.casefold(): verdict.stance for verdict in verdicts}
        return last_stances.get(account) == "asked"

    send = partial(forge.request_review, number, account)
    return _Step(f"ask {account} to review", f"{account} is asked to review it.", is_done, send)


def _accounts_of(reviewers: Sequence[str]) -> list[str]:
    """Return each reviewer's account once, in lower case. Raise UsageError for any other text."""
    names = (reviewer.strip().removeprefix("@").casefold() for reviewer in reviewers)
    accounts = list(dict.fromkeys(filter(None, names)))
    if len(accounts) > _MOST_REVIEWERS:
        raise UsageError(f"Ask at most {_MOST_REVIEWERS} reviewers.")
    for account in accounts:
        if not _ACCOUNT.fullmatch(account):
            raise UsageError(
                f"“{shorten(one_line(account), 60)}” is not the name of an account. "
                "Give each reviewer's own account on the forge, not a team or a full name."
            )
    return accounts
