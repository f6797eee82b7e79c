"""A task that is one of the six subagents: what its prompt means, and its result as text."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import yaml

from subagents.agents.project import prefix_of
from subagents.context import Context
from subagents.diffs.source import DiffRequest, find_source
from subagents.errors import GoferError
from subagents.permissions import Action
from subagents.pipelines.definition import PipelineTask
from subagents.pipelines.runs.agents import results_of
from subagents.registry import all_tasks
from subagents.serial import to_json
from subagents.tasks.git_commit_msg import MAX_HINT_LENGTH
from subagents.text import one_line, shorten
from subagents.tools.consent import authorize

_MOST_PATH_CHARACTERS = 4000


async def run_errand(
    context: Context, task: PipelineTask, earlier: Mapping[str, str], repository: str | None
) -> str:
    errand = all_tasks()[task.errand or ""]
    request = _request(errand.name, errand.from_text(task.prompt.strip()), earlier, repository)
    async with context.step(errand.name, task.name) as step:
        await authorize(step, Action(errand.tool_name), errand.tool_name, shorten(task.prompt, 999))
        result = await errand.function(step, request)
        if unread := getattr(result, "unread", None):
            step.span.notice(f"{task.name} did not read {unread.what}.")
        for warning in getattr(result, "warnings", ()):
            step.span.notice(warning)
        text = _text(errand.name, result)
        return text + await _changed_files(step, request) if errand.name == "code_review" else text


def _request(errand: str, request: Any, earlier: Mapping[str, str], repository: str | None) -> Any:
    if errand == "summarize" and earlier:
        return replace(request, text=results_of(earlier), prompt=request.text)
    if errand == "explain" and earlier:
        return replace(request, text=f"{request.text}\n\n{results_of(earlier)}")
    if errand in ("code_review", "git_commit_msg"):
        # Prose such as "Review the changes" is not the code to review.
        if request.text and "```" not in request.text and "\n@@ " not in request.text:
            request = replace(request, text=None)
        if errand == "git_commit_msg" and earlier:
            hint = " ".join([request.hint or "", *earlier.values()]).strip()
            request = replace(request, hint=shorten(hint, MAX_HINT_LENGTH))
        named, changes = request.repo_and_changes
        return (
            request if request.text else replace(request, repo=named or repository, changes=changes)
        )
    return request


async def _changed_files(context: Context, request: DiffRequest) -> str:
    """For the tasks that come after a review: one that is view only cannot run git."""
    source = await find_source(context, request)
    if not (source.repository and source.changes and source.changes.head):
        return ""
    ends = source.changes.base, source.changes.head
    output = await source.repository.git("diff-tree", "-r", "-z", "--name-only", *ends)
    prefix = prefix_of(source.repository, context.settings.workspace)
    paths = (prefix + one_line(path) for path in output.text.split("\0") if path)
    allowed = (path for path in paths if context.permissions.rule_on("read_file", path) == "allow")
    return f"\n\nChanged files: {shorten(', '.join(allowed), _MOST_PATH_CHARACTERS)}"


def _text(errand: str, result: Any) -> str:
    match errand:
        case "summarize":
            decisions = (f"- {decision.text}" for decision in result.decisions)
            return "\n".join([result.summary, *decisions])
        case "git_commit_msg":
            return str(result.message)
        case "explain":
            return f"{result.explanation}\n\nFix: {result.fix}"
        case "file_search":
            lines = (f"- {it.repo}: {it.path}:{it.line}: {it.snippet}" for it in result.matches)
            return "\n".join(lines) or "Nothing was found."
        case "code_review":
            if not result.reviewed:
                raise GoferError(f"No file in {result.read} could be reviewed.")
            lines = (
                f"- {it.path}:{it.line} ({it.severity}) {it.message}" for it in result.findings
            )
            return "\n".join(lines) or f"No findings in {result.read}."
        case "git_status" if all(status.error for status in result.repos):
            raise GoferError(f"No repository could be read: {result.repos[0].error}.")
    return yaml.safe_dump(to_json(result), allow_unicode=True, sort_keys=False).strip()
