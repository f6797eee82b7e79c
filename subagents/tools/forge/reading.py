"""What an agent reads of issues and pull requests, with their comments and the code under them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC

from subagents.base.errors import GoferError
from subagents.base.text import count, one_line, shorten
from subagents.checkouts.moved_files import guard_moved_files
from subagents.engine import Context
from subagents.forges.facts import Comment, Issue, ReviewThread
from subagents.forges.pages import PullPage
from subagents.git.repository import Repository
from subagents.inputs.diffs.pull_requests import fetch_pull_head
from subagents.inputs.diffs.source import barred_path_test
from subagents.inputs.forge_text import (
    QUOTES_ARE_DATA,
    describe_branches,
    describe_checks,
    describe_kind,
    describe_opening,
    quoted,
)
from subagents.inputs.freshness import catch_up_for
from subagents.secrets.redaction import is_secret_file
from subagents.tools.forge.posting import as_readers_see

_LONGEST_BODY = 8000
_LONGEST_COMMENT = 1000
_MOST_LISTED = 30
# A hunk ends with the line that was commented on, and may begin hundreds of lines above it.
_HUNK_LINES = 8
_LONGEST_HUNK_LINE = 200
# A review with one of these verdicts and no text only holds comments on lines.
_NO_VERDICT = ("comment", "commented")


async def find_issues(context: Context, repository: Repository, words: str) -> str:
    """List the newest issues and open pull requests that have all of `words`."""
    forge = await context.engine.forges.of(repository)
    wanted = words.casefold().split()

    def has_all_words(text: str) -> bool:
        text = text.casefold()
        return all(word in text for word in wanted)

    entries = {}
    for issue in await forge.issues():
        if has_all_words(f"{issue.title} {issue.body}"):
            entries[issue.number, issue.url] = describe_title(context, issue)
    for pull in await forge.pulls():
        if has_all_words(pull.title):
            title = quoted(context, pull.title)
            entries[pull.number, pull.url] = f"Open pull request {pull.reference}:\n{title}"
    if not entries:
        return "No issue or open pull request was found."
    newest = [entries[key] for key in sorted(entries, reverse=True)[:_MOST_LISTED]]
    heading = f"Found {len(entries)}. The newest {len(newest)}:"
    return "\n".join([QUOTES_ARE_DATA, heading, *newest])


def describe_title(context: Context, issue: Issue) -> str:
    """Return an issue as an entry of a list: its state, its number and its quoted title."""
    return f"{describe_kind(issue)}:\n{quoted(context, issue.title)}"


async def read_issue(
    context: Context, repository: Repository, number: int, *, is_pull: bool = False
) -> str:
    """Return an issue with its last comments. A pull request has its branches and checks too."""
    forge = await context.engine.forges.of(repository)
    issue = await forge.issue(number, is_pull=is_pull)
    as_shown = replace(issue, body=as_readers_see(issue.body))
    sections = [QUOTES_ARE_DATA, describe_opening(context, as_shown, _LONGEST_BODY)]
    if issue.is_pull:
        pull = await forge.pull(number)
        sections.append(describe_branches(context, pull))
        sections.append(await describe_checks(context, forge, pull))
    comments = [
        comment
        for comment in await forge.comments(issue)
        if comment.body.strip() or comment.about not in _NO_VERDICT
    ]
    last_comments = comments[-_MOST_LISTED:]
    heading = f"It has {count(len(comments), 'comment')}."
    if len(last_comments) < len(comments):
        heading += f" These are the last {len(last_comments)}."
    sections.append(heading)
    sections += await _describe_comments(context, repository, number, last_comments)
    return "\n\n".join(sections)


async def _describe_comments(
    context: Context, repository: Repository, number: int, comments: Sequence[Comment]
) -> list[str]:
    """Return a paragraph for each comment. A thread's place and hunk are given only once."""
    is_barred = barred_path_test(context, repository)
    if any(comment.thread for comment in comments):
        is_barred = await _barred_path_test_in_pull(context, repository, number)
    described_threads = set()
    paragraphs = []
    for comment in comments:
        thread = comment.thread
        heading = f"{one_line(comment.author)}, {comment.at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
        if thread:
            heading += f", in thread {thread.id}"
        elif comment.about:
            heading += f", in a review ({comment.about})"
        lines = [f"{heading}:"]
        if comment.body.strip():
            lines.append(quoted(context, as_readers_see(comment.body), _LONGEST_COMMENT))
        if thread and thread not in described_threads:
            described_threads.add(thread)
            lines.append(_describe_place(context, thread))
            lines.append(_describe_hunk(context, thread, is_barred))
        paragraphs.append("\n".join(filter(None, lines)))
    return paragraphs


async def describe_thread(
    context: Context, repository: Repository, number: int, thread: ReviewThread
) -> str:
    """Return the place that a thread of a pull request is about, with the code there."""
    is_barred = await _barred_path_test_in_pull(context, repository, number)
    return f"{_describe_place(context, thread)}\n{_describe_hunk(context, thread, is_barred)}"


async def _barred_path_test_in_pull(
    context: Context, repository: Repository, number: int
) -> Callable[[str], bool]:
    """Return a test of whether a path is guarded, also under a name that the pull request gave it.

    If the pull request's commits cannot be read to learn of such names, every path counts.
    """
    if context.permissions.may_hide_below(repository.folder_in(context.settings.workspace)):
        try:
            fetched = await catch_up_for(context, repository, f"#{number}")
            head = await fetch_pull_head(context, fetched, PullPage(number, remote=None))
            await guard_moved_files(context, fetched, head)
        except GoferError as error:
            context.span.notice(f"The code under the comments is left out. {error}")
            return lambda path: True
    return barred_path_test(context, repository)


def _describe_place(context: Context, thread: ReviewThread) -> str:
    """Return the line and the file that a thread is on."""
    if thread.line is None:
        place = "the whole file"
    elif thread.is_on_old_side:
        place = f"line {thread.line}, as it was before the change, of"
    elif thread.is_outdated:
        place = f"what was line {thread.line}, before a later push changed it, of"
    else:
        place = f"line {thread.line} of"
    return f"That is about {place}:\n{quoted(context, thread.path)}"


def _describe_hunk(context: Context, thread: ReviewThread, is_barred: Callable[[str], bool]) -> str:
    """Return the end of a thread's hunk, or why it is left out. Return "" if it has none."""
    if is_secret_file(thread.path):
        return "Its lines are left out, because it is a secret file."
    if is_barred(thread.path):
        return "Its lines are left out, because a rule may guard it."
    if thread.line is None or not thread.hunk.strip():
        return ""
    # The whole hunk is redacted first, since the end of a secret might not be recognised alone.
    lines = context.redact(thread.hunk).splitlines()
    code = [shorten(line, _LONGEST_HUNK_LINE) for line in lines if not line.startswith("@@")]
    ending = "\n".join(code[-_HUNK_LINES:])
    return f"The diff, ending with that line:\n{quoted(context, ending, len(ending))}"
