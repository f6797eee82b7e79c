"""A turn of a conversation: while it runs, and when it has ended."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from bot.discord.messages.answers import answer_replies, small_print
from bot.discord.messages.markup import plain
from bot.discord.messages.prose import prose
from bot.discord.messages.reply import Reply
from bot.discord.render.progress import activity, headline, step_lines, tally, undo_button
from bot.discord.render.work import card_controls, card_embed
from bot.phrases import short_list
from subagents.agents.progress import Step
from subagents.base.text import count
from subagents.conversations.message import Answer, Message
from subagents.core.events import FileProduced
from subagents.core.outcome import Outcome
from subagents.jobs.results import JobInterrupted

WITHDRAWN = Reply("⏹️ **Withdrawn**: Gofer went down before this request was answered.")
HEARD = "👀"
JOINED = Reply(f"{HEARD} **Heard**: I passed your message to the run that was already under way.")
_MAX_UPLOAD_BYTES = 10 * 2**20
_MOST_FILES_LISTED = 8
_MOST_DECLINED_LISTED = 3
_ENDINGS = {"success": "✅ **Done**", "error": "⚠️ **Failed**", "stopped": "⏹️ **Stopped**"}


def interrupted(notice: JobInterrupted) -> Reply:
    """Return the notice that Gofer went down during a turn, with how to go on."""
    advice = "Reply to this message to go on." if notice.takes_replies else "Ask again to finish."
    lines = [
        "⚠️ **Interrupted**: Gofer went down during this run, so part of the work may have been "
        f"done. {advice}"
    ]
    lines += [f"-# This conversation's pull request: <{url}>" for url in notice.pull_requests]
    return Reply("\n".join(lines))


def quotation(message: Message) -> str:
    """Return the start of a question as a quote, to stand above its answer."""
    addressed = f"@{message.agent} {message.text}" if message.agent else message.text
    return f"> {plain(addressed, 200)}\n"


def queued(ahead: int, quote: str) -> Reply:
    """Return the status of a turn that has not begun, and has `ahead` turns before it."""
    state = f"🕓 **Queued** behind {count(ahead, 'message')}" if ahead else "⏳ **Working**"
    return _reply_of_lines(quote, state)


def working(root: Step, steps: Sequence[Step], is_waiting: bool, quote: str) -> Reply:
    """Return the status of a running turn: what its agent does, and its subagents' `steps`."""
    state = "✋ **Waiting for approval**" if is_waiting else "⏳ **Working**"
    return _reply_of_lines(quote, headline(state, root), *activity(root), *step_lines(steps))


def closing(answer: Answer, steps: Sequence[Step], thread_id: int | None, quote: str) -> Reply:
    """Return the last status of a turn whose answer is a message of its own.

    The status points to the thread `thread_id`, or with None to the messages below it.
    """
    ending = _ENDINGS[answer.status]
    if answer.status == "success" and answer.declined:
        ending = f"{_ENDINGS['stopped']} because an action was not approved"
    where = f"<#{thread_id}>" if thread_id else "below"
    return _reply_of_lines(quote, f"{ending} · see {where}", *step_lines(steps))


def undelivered(name: str) -> Reply:
    """Return the public notice that the answer to the person `name` could not be posted."""
    return Reply(
        f"⚠️ Discord did not take all of my answer to {name}, here or as a direct message. "
        "Ask me for it again. If it is long or has a file, I need the Attach Files permission."
    )


def answer_messages(
    answer: Answer,
    public: Callable[[str], str],
    memo_id: str,
    steps: Sequence[Step] = (),
    quote: str = "",
) -> list[Reply]:
    """Return an answer with its small print and its card, and then each file that was made.

    `public` makes a text safe to show in the channel. `memo_id` is for the buttons of the card.
    The subagents' `steps` are summed up in the small print, and `quote` stands above the answer.
    """
    problem = _problem_line(answer, public)
    markup = "\n".join(filter(None, (quote, problem, prose(public(answer.text)))))
    notes = [f"-# {tally(steps)}"] if steps else []
    if answer.files_modified:
        notes.append(
            f"-# Changed {plain(short_list(answer.files_modified, _MOST_FILES_LISTED), 500)}"
        )
    notices = tuple(map(public, answer.notices))
    notes += small_print(Outcome(None, answer.usage, answer.seconds, notices, answer.trace_id))
    *replies, last = answer_replies(
        markup, notes, controls=undo_button(answer.checkpoint), original=answer.text
    )
    if answer.cards:
        last = replace(last, embeds=[card_embed(answer.cards, public)])
    if memo_id:
        last = replace(last, controls=card_controls(answer.cards, memo_id, answer.checkpoint))
    return [*replies, last, *map(_file_reply, answer.files)]


def _problem_line(answer: Answer, public: Callable[[str], str]) -> str:
    """Return the line above an answer that says what went wrong, or "" if nothing did."""
    if answer.status != "success":
        icon = "⏹️" if answer.status == "stopped" else "⚠️"
        error = f"{icon} {plain(public(answer.error or ''), 1000)}"
        return f"{error}\n**So far:**" if answer.text else error
    if answer.declined:
        declined = plain(public(short_list(answer.declined, _MOST_DECLINED_LISTED)), 700)
        return f"⛔ **Not approved, so not done:** {declined}"
    if answer.failed_push:
        heading, _, reason = answer.failed_push.partition(": ")
        return f"⚠️ **{heading}:** {plain(public(reason), 800)}"
    return ""


def _file_reply(file: FileProduced) -> Reply:
    if len(file.data) > _MAX_UPLOAD_BYTES:
        return Reply(
            f"⚠️ {plain(file.name, 100)} is over the 10 MiB that Discord takes, so it was not sent. "
            "Ask for the change in smaller parts."
        )
    return Reply(f"📎 {plain(file.description, 500)}", files={file.name: file.data})


def _reply_of_lines(*lines: str) -> Reply:
    """Return a reply of those lines that are not empty."""
    return Reply("\n".join(filter(None, lines)))
