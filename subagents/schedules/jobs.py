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
from subagents.team.alerts.subscriptions import names_meant

LONGEST_TEXT = 4000
NOTHING = "NOTHING"

_ABOUT_REPOSITORIES = ("standup", "inbox", "gitstatus")
_NEEDED = {
    "prompt": "what I should do",
    "pipeline": "the pipeline's name",
    "search": "the question",
    "summarize": "what to summarise",
    "explain": "what to explain",
}
_UNATTENDED = "This runs on a schedule, so nobody can answer a question or approve anything."
_MAY_BE_SILENT = f" If all went well and there is nothing worth telling, answer only {NOTHING}."


@dataclass(frozen=True)
class ScheduledJob:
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
        return self.kind not in ("prompt", "pipeline")

    @property
    def message(self) -> Message:
        return Message(f"{self.text}\n\n({_UNATTENDED}{_MAY_BE_SILENT * self.is_quiet})")


async def prepare_job(context: Context, job: ScheduledJob) -> ScheduledJob:
    """As it is to be stored. What is sure to fail is refused now, while someone is there."""
    text = job.text.strip()
    if len(text) > LONGEST_TEXT:
        raise UsageError(f"Keep the text under {LONGEST_TEXT:,} characters.")
    if not text and job.kind in _NEEDED:
        raise UsageError(f"Give {_NEEDED[job.kind]} in text.")
    if job.inputs and job.kind != "pipeline":
        raise UsageError("Only a pipeline has inputs. Leave them out.")
    if job.kind in _ABOUT_REPOSITORIES:
        return replace(job, text="", repos=await names_meant(context, job.kind, text))
    if job.kind == "pipeline":
        file = await find_pipeline(context, text)
        await asyncio.to_thread((await file.load(context)).filled, job.inputs)
        # In full, so that a namesake in another repository cannot make it unclear later.
        text = file.name if text.casefold() == file.stem.casefold() else text
    else:
        choose_models(context.settings, "chat" if job.kind == "prompt" else "subagent", None)
    if job.kind in ("review", "commit-msg") and not (asked := DiffRequest.from_text(text)).text:
        repo, changes = asked.repo_and_changes
        if not pull_page(changes):
            async with context.step(job.kind) as step:
                await select_one(step, repo)
    return replace(job, text=text)


def without_false_calm(answer: Answer) -> Answer:
    """The model's word that there is nothing to tell counts only if the run bears it out."""
    if answer.status != "success" or not _says_nothing(answer.text):
        return answer
    if answer.failing:
        error = f"The agent had nothing to tell, but {', '.join(answer.failing)} failed."
        return replace(answer, status="error", text="", error=error)
    called = f" It called {', '.join(answer.acted)}." * bool(answer.acted)
    is_eventful = called or answer.notices or answer.files_modified or answer.files
    if is_eventful or answer.pull_requests or answer.cards:
        return replace(answer, text=f"The agent had nothing to tell.{called}")
    return answer


def is_answer_news(answer: Answer) -> bool:
    return answer.status != "success" or not _says_nothing(answer.text)


def is_report_news(report: RunReport) -> bool:
    has_acted = bool(report.files) or any(task.files_modified for task in report.tasks)
    is_blank = all(_says_nothing(task.result) for task in report.answers)
    has_notices = any(task.notices for task in report.tasks)
    return report.status != "completed" or has_acted or has_notices or not is_blank


def _says_nothing(text: str) -> bool:
    return text.strip(" \n.*_`\"'").upper() == NOTHING
