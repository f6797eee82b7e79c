"""What a schedule runs, and when that has nothing to say."""

import asyncio
from dataclasses import dataclass, field, replace

from subagents.base.errors import UsageError
from subagents.conversations.message import Answer, Message
from subagents.engine import Context
from subagents.forges.pages import pull_page
from subagents.inputs.diffs.source import DiffRequest
from subagents.inputs.selection.queries import select_one
from subagents.pipelines.finding import find_pipeline
from subagents.pipelines.report import RunReport
from subagents.settings.models import choose_models
from subagents.team.alerts.subscriptions import repository_names_for

LONGEST_TEXT = 4000
NOTHING = "NOTHING"

_ABOUT_REPOSITORIES = ("standup", "inbox", "gitstatus")
_TEXT_NEEDED = {
    "prompt": "the prompt",
    "pipeline": "the pipeline's name",
    "search": "the question",
    "summarize": "the text to summarise",
    "explain": "the error or text to explain",
}
_UNATTENDED = "This runs on a schedule, so nobody can answer a question or approve anything."
_MAY_BE_SILENT = f" If all went well and there is nothing worth telling, answer only {NOTHING}."


@dataclass(frozen=True)
class ScheduledWork:
    """What a schedule runs. Its fields are stored in the column `schedules.job`, and in memos."""

    # `prompt`, `pipeline`, `standup`, `inbox`, or an errand's command.
    kind: str
    # The prompt, the pipeline's name, or what the errand takes in a pipeline.
    text: str = ""
    # None for all that the channel sees when it runs.
    repos: list[str] | None = None
    inputs: dict[str, str] = field(default_factory=dict)
    # Whether it posts nothing when it has nothing to say.
    is_quiet: bool = False

    @property
    def only_reads(self) -> bool:
        """Return whether this can change nothing, so that it is safe to repeat or to skip."""
        return self.kind not in ("prompt", "pipeline")

    @property
    def message(self) -> Message:
        """Return a scheduled prompt as a message, which tells the agent that nobody is there."""
        remark = _UNATTENDED + _MAY_BE_SILENT if self.is_quiet else _UNATTENDED
        return Message(f"{self.text}\n\n({remark})")


async def prepare_work(context: Context, work: ScheduledWork) -> ScheduledWork:
    """Check what is to be scheduled, and return it as it is to be stored.

    What is sure to fail is refused now, while someone is there to hear of it.
    """
    text = work.text.strip()
    if len(text) > LONGEST_TEXT:
        raise UsageError(f"Keep the text under {LONGEST_TEXT:,} characters.")
    if not text and work.kind in _TEXT_NEEDED:
        raise UsageError(f"The option “text” is empty. Use it to give {_TEXT_NEEDED[work.kind]}.")
    if work.inputs and work.kind != "pipeline":
        raise UsageError("Only a pipeline has inputs. Leave them out.")
    if work.kind in _ABOUT_REPOSITORIES:
        return replace(work, text="", repos=await repository_names_for(context, work.kind, text))
    if work.kind == "pipeline":
        file = await find_pipeline(context, text)
        # Loading and filling in are done only to raise for a faulty pipeline or wrong inputs.
        await asyncio.to_thread((await file.load(context)).filled, work.inputs)
        if text.casefold() == file.stem.casefold():
            # Store `repository/name`, in case another repository gets a pipeline of that name.
            text = file.name
    else:
        # This raises if there is no key for the model.
        choose_models(context.settings, "chat" if work.kind == "prompt" else "subagent", None)
    if work.kind in ("review", "commit-msg"):
        await _check_repository(context, work.kind, DiffRequest.from_text(text))
    return replace(work, text=text)


async def _check_repository(context: Context, step_name: str, request: DiffRequest) -> None:
    """Raise if a request for changes needs one repository, and does not say which."""
    if request.text:  # The request holds the text itself, so no repository is read.
        return
    repo, changes = request.repo_and_changes
    if not pull_page(changes):
        async with context.step(step_name) as step:
            await select_one(step, repo)


def verify_nothing_to_tell(answer: Answer) -> Answer:
    """Return the answer, reworded if it says NOTHING although something did happen.

    The model's word that there is nothing to tell counts only if the run bears it out.
    """
    if answer.status != "success" or not _says_nothing(answer.text):
        return answer
    if answer.failing:
        error = f"The agent had nothing to tell, but {', '.join(answer.failing)} failed."
        return replace(answer, status="error", text="", error=error)
    if answer.acted:
        called = ", ".join(answer.acted)
        return replace(answer, text=f"The agent had nothing to tell. It called {called}.")
    has_changes = answer.files_modified or answer.files or answer.pull_requests or answer.cards
    if has_changes or answer.notices:
        return replace(answer, text="The agent had nothing to tell.")
    return answer


def is_answer_news(answer: Answer) -> bool:
    """Return whether even a quiet schedule posts this answer."""
    return answer.status != "success" or not _says_nothing(answer.text)


def is_report_news(report: RunReport) -> bool:
    """Return whether even a quiet schedule posts this report of a pipeline."""
    has_acted = bool(report.files) or any(task.files_modified for task in report.tasks)
    is_blank = all(_says_nothing(task.result) for task in report.answers)
    has_notices = any(task.notices for task in report.tasks)
    return report.status != "completed" or has_acted or has_notices or not is_blank


def _says_nothing(text: str) -> bool:
    return text.strip(" \n.*_`\"'").upper() == NOTHING
