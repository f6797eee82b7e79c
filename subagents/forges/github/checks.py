"""A commit's check runs and statuses on GitHub, each with the event that started its workflow."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from subagents.forges.client import Json
from subagents.forges.facts import CheckState, CommitCheck
from subagents.forges.pages import run_page
from subagents.forges.rest import state_of


@dataclass(frozen=True)
class GitHubRun:
    """A check run, or a whole workflow's run."""

    id: int
    check: CommitCheck
    suite: int | None
    # The app's name, or the workflow's id.
    source: str | int | None

    @property
    def is_job(self) -> bool:
        """Tell whether this is a job of GitHub Actions, and not another app's check."""
        return self.source == "github-actions"


def read_check_run(run: Json) -> GitHubRun:
    output = run.get("output") or {}
    report = "\n".join(output[part] for part in ("title", "summary", "text") if output.get(part))
    check = CommitCheck(run["name"], _state_of_run(run), report)
    suite = run.get("check_suite") or {}
    app = run.get("app") or {}
    return GitHubRun(run["id"], check, suite.get("id"), app.get("slug"))


def read_workflow_run(run: Json) -> GitHubRun:
    name = run.get("name") or "workflow"
    check = CommitCheck(name, _state_of_run(run), event=run["event"], ref=run.get("head_branch"))
    return GitHubRun(run["id"], check, run.get("check_suite_id"), run["workflow_id"])


def newest_runs(runs: Iterable[GitHubRun]) -> list[GitHubRun]:
    """Drop each run that a later one repeats. Two workflows' jobs of one name both stay."""
    latest = {}
    for run in sorted(runs, key=lambda run: run.id):
        latest[run.source, run.check.name, run.check.event, run.check.ref] = run
    return list(latest.values())


def checks_of_runs(
    check_runs: Sequence[GitHubRun], workflows: Sequence[GitHubRun]
) -> list[CommitCheck]:
    """Return the newest run of each check, and the workflows that have started no job."""
    by_suite = {workflow.suite: workflow for workflow in workflows}
    with_events = []
    for run in check_runs:
        workflow = by_suite.get(run.suite)
        if workflow:
            check = _with_trigger_of(workflow, run.check)
            with_events.append(replace(run, check=check, source=workflow.source))
        elif run.is_job:
            # The job's workflow began after `workflows` was read, or is past that list's end. With
            # an unknown event, the job counts for no branch.
            with_events.append(replace(run, check=replace(run.check, event="unknown")))
        else:
            with_events.append(run)
    suites_with_jobs = {run.suite for run in check_runs}
    without_jobs = [
        workflow for workflow in newest_runs(workflows) if workflow.suite not in suites_with_jobs
    ]
    return [run.check for run in (*newest_runs(with_events), *without_jobs)]


def check_of_status(status: CommitCheck, link: str, workflows: Sequence[GitHubRun]) -> CommitCheck:
    """Return `status` with the event and branch of the workflow run that its `link` names.

    A status that links to none of the commit's runs is returned unchanged.
    """
    page = run_page(link)
    for workflow in workflows:
        if page and page.run == workflow.id:
            return _with_trigger_of(workflow, status)
    return status


def _with_trigger_of(workflow: GitHubRun, check: CommitCheck) -> CommitCheck:
    """Return `check` with the event and the branch that started `workflow`."""
    return replace(check, event=workflow.check.event, ref=workflow.check.ref)


def _state_of_run(run: Json) -> CheckState | None:
    if run.get("status") in ("waiting", "action_required"):
        return "waiting"
    return state_of(run["conclusion"])
