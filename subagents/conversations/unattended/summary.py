"""What one task came to, in a few sentences."""

from dataclasses import dataclass, field, replace

from subagents.base.errors import GoferError
from subagents.base.text import count
from subagents.conversations.message import Answer
from subagents.conversations.unattended.sentences import first_sentences
from subagents.core.events import Event, Started
from subagents.core.usage import Usage
from subagents.engine import Context
from subagents.errands.summarize import ERRAND, SummaryRequest
from subagents.permissions.rules import FROM_SERVER
from subagents.settings.tool_names import POSTING_TOOLS

INSTRUCTIONS = """\
The input is an agent's final answer to a task. Say what was done or found in at most {length}, in
the answer's language. Keep names, numbers and anything that failed. Add nothing that is not there.\
"""
BATCH_INSTRUCTIONS = """\
The input lists the tasks of a batch, each with what came of it. Say what the batch as a whole did \
or found in at most {length}, in its language. Say what failed. Add nothing that is not there.\
"""


@dataclass(frozen=True)
class Brevity:
    """How short a summary is to be, and who writes it."""

    sentences: int
    # Whether the summarize subagent writes the summary, in place of taking the first sentences.
    by_model: bool = False


@dataclass
class ShortAnswer:
    """What one task came to, with its cost and its changes."""

    # The summary, or the reason why the task failed.
    text: str
    is_success: bool = False
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0
    files_modified: tuple[str, ...] = ()
    pull_requests: tuple[str, ...] = ()


def failure_of(answer: Answer, profile: str) -> str | None:
    """Return why a run with nobody to ask has failed, whatever the model said, or else None.

    `profile` is the run's permission profile, which decides what advice the reason gives.
    """
    if not answer.unapproved:
        return answer.error or answer.failed_push or answer.failed_writes or None
    # The open profile is no remedy if it is in use already, or if a call reaches outside, which no
    # profile allows without approval.
    only_a_rule_helps = profile == "open" or any(
        name in POSTING_TOOLS or name.startswith(FROM_SERVER) for name in answer.unapproved
    )
    advice = "Allow" if only_a_rule_helps else "Run it with --profile open, or allow"
    reason = (
        f"{', '.join(answer.unapproved)} needed an approval, and there was nobody to give it. "
        f"{advice} the call in GOFER_ALLOW."
    )
    return f"{reason} {answer.error}" if answer.error else reason


async def condense(context: Context, text: str, brevity: Brevity, spent: Usage) -> str:
    """Return the first sentences of `text`, or a model's summary of it, as `brevity` asks.

    The model's cost is added to `spent`, even if the summary fails.
    """
    if not brevity.by_model:
        return first_sentences(text, brevity.sentences)
    default_prompt = INSTRUCTIONS.format(length=count(brevity.sentences, "sentence"))
    request = SummaryRequest(
        text, name="the answer", prompt=context.settings.summary_prompt or default_prompt
    )
    try:
        return await _summarize(context, request, spent)
    except GoferError as error:
        raise GoferError(f"The task was done, but could not be summarised. {error}") from None


async def condense_batch(context: Context, text: str, brevity: Brevity, spent: Usage) -> str:
    """Return a model's summary of all the tasks in `text`, or say why there is none."""
    prompt = BATCH_INSTRUCTIONS.format(length=count(brevity.sentences, "sentence"))
    request = SummaryRequest(text, name="the batch", prompt=prompt)
    try:
        return await _summarize(context, request, spent)
    except GoferError as error:
        return context.redact(f"The batch could not be summarised. {error}")


async def _summarize(context: Context, request: SummaryRequest, spent: Usage) -> str:
    """Run the summarize errand, and add its cost to `spent` even if it fails."""
    usages: list[Usage] = []

    def note_usage(event: Event) -> None:
        if isinstance(event, Started) and event.span.parent is None:
            usages.append(event.span.usage)

    try:
        outcome = await ERRAND.run(replace(context.listening(note_usage), model=None), request)
    finally:
        for usage in usages:
            spent.add(usage)
    return outcome.result.summary
