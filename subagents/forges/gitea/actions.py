"""The runs, jobs and statuses of Actions, in the forms that Gitea's and Forgejo's versions have.

| Server         | A run's address has | A job's has  | The API gives                        |
|----------------|---------------------|--------------|--------------------------------------|
| Gitea 1.25     | its number          | its position | runs (to owners only), jobs and logs |
| Gitea 1.26     | its id              | its id       | runs, jobs, logs and re-runs         |
| Forgejo 15     | its number          | its position | runs                                 |
| Forgejo 16     | its number          | its position | runs, jobs without steps, and logs   |

Older versions may give statuses only. The replies tell them apart, so no version is asked for.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from subagents.forges.client import Client, Json, unless_refused
from subagents.forges.facts import CheckState, CiJob, CommitCheck, ForgeError
from subagents.forges.pages import RunPage
from subagents.forges.rest import FAILURES, read_job
from subagents.git.remote import Remote

# A commit status, and the address that it links to. That is relative for a job of Actions.
LinkedStatus = tuple[CommitCheck, str]

# The status of a job links to its run, and its name ends with the run's event.
_RUN_IN_LINK = re.compile(r"/actions/runs/(\d+)")
_EVENT_IN_NAME = re.compile(r" \((\w+)\)$")
_CANCELLED = re.compile(r"(has been )?cancell?ed", re.IGNORECASE)
_SKIPPED = "Has been skipped"
_BLOCKED = "Blocked by required conditions"
_MOST_RUNS = 200
_GIVE_THE_LOG = "download the log from the run's page and give it as a file"


@dataclass(frozen=True, kw_only=True)
class _Run:
    """A workflow's run. `id` counts the server's runs, and `number` the repository's."""

    id: int
    number: int
    # The id or the number, whichever the run's web address has.
    in_address: int | None
    workflow: str
    sha: str
    # This only holds the event and the branch that started the run.
    check: CommitCheck
    # True only if the run is known to go on without a person's approval.
    is_under_way: bool
    is_on_forgejo: bool


class Actions:
    """The workflow runs of one repository on Gitea or Forgejo."""

    def __init__(self, client: Client, remote: Remote, repository_path: str) -> None:
        self._client = client
        self._remote = remote
        self._repository_path = repository_path
        self._path = f"{repository_path}/actions"
        # This turns true once a job has been read from a server that can start jobs again.
        self.can_rerun = False

    async def checks_of(self, sha: str, statuses: Sequence[LinkedStatus]) -> list[CommitCheck]:
        """Return a commit's statuses as checks. A job's gets the event that started it."""
        # Only its run says which branch or tag was pushed, and whether a blocked job waits for a
        # person. The runs are read only if a job has failed or is blocked.
        runs: list[_Run] = []
        if any(map(_needs_its_run, statuses)):
            runs = await unless_refused(self._runs(f"head_sha={sha}")) or []
        # A status from before an upgrade to Gitea 1.26 may still link to its run's number.
        by_number = {run.number: run for run in runs}
        by_address = {run.in_address: run for run in runs}
        # An approval is for a whole run, so a run with a job that is not blocked needs none.
        approved = {_run_in_link(link) for status, link in statuses if status.report != _BLOCKED}
        checks = []
        for status, link in statuses:
            check = replace(status, state=_state_of_status(status))
            linked = _run_in_link(link)
            if linked is not None:
                run = by_address.get(linked) or by_number.get(linked)
                check = _check_of_job(check, run, is_approved=linked in approved)
            checks.append(check)
        return checks

    async def jobs_of_commit(self, sha: str, branch: str | None) -> list[CiJob]:
        """Return the jobs of each workflow's newest run that counts for `branch`."""
        try:
            runs = await self._runs(f"head_sha={sha}")
            newest = {}
            for run in sorted(runs, key=lambda run: run.id):
                if run.check.counts_for(branch):
                    newest[run.workflow, run.check.event] = run
            jobs = []
            for run in newest.values():
                jobs += await self._jobs(run)
            return jobs
        except ForgeError as error:
            raise await self._explain_refusal(error) from None

    async def jobs_of_run(self, page: RunPage) -> list[CiJob]:
        """Return the jobs of the run that a web address names, with the job that it names first.

        The others are not left out, since Forgejo turns a run's address into its first job's.
        """
        if page.run is None:
            raise ForgeError("That is not the address of a run on Gitea. Check GOFER_FORGES.")
        try:
            if page.job is None:
                run = await self._run_with_id(page.run) or await self._run_with_number(page.run)
                return await self._jobs(run, page.attempt)
            named = await self._job_with_ids(page.run, page.job)
            if named is None:
                return await self._jobs_from_position(page.run, page.job)
            jobs = await self._gitea_jobs(str(page.run))
            return [named, *(job for job in jobs if job.id != named.id)]
        except ForgeError as error:
            raise await self._explain_refusal(error) from None

    async def rerun_failed_jobs(self, run: int) -> str:
        """Start a run's failed jobs again, and return the run's address."""
        try:
            await self._client.submit(f"{self._path}/runs/{run}/rerun-failed-jobs", {})
        except ForgeError as error:
            if error.status in (404, 405):
                raise ForgeError(
                    "This server's API cannot start that run's jobs again, which takes Gitea 1.26. "
                    "Press Re-run on the run's page."
                ) from None
            if error.status == 403:
                raise ForgeError(
                    f"{self._client.site.token_variable} may not start jobs again. Give it the "
                    "scope write:repository, and its account write access to Actions."
                ) from None
            raise
        return f"{self._remote.web}/actions/runs/{run}"

    async def _runs(self, query: str) -> list[_Run]:
        path = f"{self._path}/runs?{query}"
        return await self._client.get_all(path, _read_run, "workflow_runs", most=_MOST_RUNS)

    async def _run_with_id(self, run_id: int) -> _Run | None:
        """Return the run with this id, unless there is none or its address has another number."""
        run = await unless_refused(self._client.get_one(f"{self._path}/runs/{run_id}", _read_run))
        return run if run and run.in_address == run_id else None

    async def _run_with_number(self, number: int) -> _Run:
        # Gitea ignores this filter, and lists the latest runs.
        for run in await self._runs(f"run_number={number}"):
            if run.number == number:
                return run
        raise ForgeError(
            f"{self._remote.path} has no run {number} among its latest. "
            f"Check the address, or {_GIVE_THE_LOG}."
        )

    async def _job_with_ids(self, run_id: int, job_id: int) -> CiJob | None:
        """Return the job whose address has these ids, as addresses do from Gitea 1.26."""

        def read(job: Json) -> CiJob | None:
            is_named = job.get("html_url", "").endswith(f"/runs/{run_id}/jobs/{job_id}")
            return _read_gitea_job(job) if is_named else None

        return await unless_refused(self._client.get_one(f"{self._path}/jobs/{job_id}", read))

    async def _jobs_from_position(self, number: int, position: int) -> list[CiJob]:
        """Return the jobs of the run with this number, with the one at `position` first."""
        jobs = await self._jobs(await self._run_with_number(number))
        if position >= len(jobs):
            raise ForgeError(
                f"{self._remote.path} has no job {position} in run {number}. "
                f"Check the address, or {_GIVE_THE_LOG}."
            )
        named = jobs.pop(position)
        return [named, *jobs]

    async def _jobs(self, run: _Run, attempt: int | None = None) -> list[CiJob]:
        """Return a run's jobs in the order of their positions."""
        if run.is_on_forgejo:
            # Forgejo returns the list whole, without pages.
            return await self._client.get_one(
                f"{self._path}/runs/{run.id}/jobs", lambda jobs: _read_forgejo_jobs(jobs, run)
            )
        if attempt:  # Gitea has such addresses from 1.27.
            return await self._gitea_jobs(f"{run.id}/attempts/{attempt}")
        return await self._gitea_jobs(str(run.id))

    async def _gitea_jobs(self, run: str) -> list[CiJob]:
        def read(job: Json) -> CiJob:
            # Re-runs came with the addresses that have ids. A position is always less than the id.
            self.can_rerun = job["html_url"].endswith(f"/jobs/{job['id']}")
            return _read_gitea_job(job)

        jobs = await self._client.get_all(f"{self._path}/runs/{run}/jobs", read, "jobs")
        return sorted(jobs, key=lambda job: job.id)

    async def _explain_refusal(self, error: ForgeError) -> ForgeError:
        """Return the error for runs or jobs that the server keeps back, with its status."""
        if error.status not in (403, 404):
            return error
        # This raises the better error if the token cannot read the repository at all.
        repository = await self._client.get_one(self._repository_path, dict)
        if not repository.get("has_actions", True):
            reason = f"Actions are off in {self._remote.path}. Turn them on in its settings."
        elif error.status == 403:
            reason = (
                f"The account of {self._client.site.token_variable} may not list the runs of "
                f"{self._remote.path}. Let it read Actions (on Gitea 1.25 it must be an owner), "
                f"or {_GIVE_THE_LOG}."
            )
        else:
            reason = (
                "This server's API does not give that run's jobs and logs, which takes Gitea 1.25 "
                f"or Forgejo 16. Upgrade the server, or {_GIVE_THE_LOG}."
            )
        return ForgeError(reason, error.status)


def _read_run(run: Json) -> _Run:
    if "index_in_repo" in run:
        return _read_forgejo_run(run)
    # A tag's run has no branch.
    branch = run.get("head_branch") or ""
    return _Run(
        id=run["id"],
        number=run["run_number"],
        in_address=_run_in_link(run["html_url"]),
        workflow=run["path"],
        sha=run["head_sha"],
        check=CommitCheck(run["path"], None, event=run["event"], ref=branch),
        # A run that waits for approval is "queued" too.
        is_under_way=run["status"] == "in_progress",
        is_on_forgejo=False,
    )


def _read_forgejo_run(run: Json) -> _Run:
    # `event` is the webhook's, which can be "push" for a scheduled run too.
    event = run.get("trigger_event") or run["event"]
    return _Run(
        id=run["id"],
        number=run["index_in_repo"],
        in_address=run["index_in_repo"],
        workflow=run["workflow_id"],
        sha=run["commit_sha"],
        check=CommitCheck(run["workflow_id"], None, event=event, ref=run["prettyref"]),
        is_under_way=run["status"] in ("waiting", "running") and not run.get("need_approval"),
        is_on_forgejo=True,
    )


def _read_gitea_job(job: Json) -> CiJob:
    """Convert a job, without its failed step where the steps do not tell which one that was."""
    steps = job.get("steps") or ()
    # Up to 1.26.0, Gitea gives every step the conclusion of the whole job.
    if len(steps) > 1 and all(step.get("conclusion") in FAILURES for step in steps):
        return replace(read_job(job), step=None)
    return read_job(job)


def _read_forgejo_jobs(listed: list[Json], run: _Run) -> list[CiJob]:
    return [
        CiJob(
            id=job["id"],
            run=run.id,
            name=job["name"],
            sha=run.sha,
            has_failed=job["status"] in FAILURES,
            step=None,
        )
        for job in sorted(listed, key=lambda job: job["id"])
    ]


def _run_in_link(link: str) -> int | None:
    """Return the id or number of the run in a link, or None if it is not a link to a run."""
    match = _RUN_IN_LINK.search(link)
    return int(match[1]) if match else None


def _needs_its_run(linked: LinkedStatus) -> bool:
    """Return whether this is the status of a job that has failed, was cancelled or is blocked."""
    status, link = linked
    is_in_doubt = status.state == "failing" or _state_of_status(status) == "waiting"
    return is_in_doubt and _run_in_link(link) is not None


def _check_of_job(check: CommitCheck, run: _Run | None, *, is_approved: bool) -> CommitCheck:
    """Add to a job's check its event, and what its run tells if that could be read."""
    event = _EVENT_IN_NAME.search(check.name)
    if event:
        check = replace(check, event=event[1], ref=run.check.ref if run else None)
    # Forgejo, and Gitea up to 1.26.0, still describe a job as blocked once it has started.
    is_under_way = run is not None and run.is_under_way
    if check.state == "waiting" and (is_approved or is_under_way):
        check = replace(check, state="running")
    return check


def _state_of_status(status: CommitCheck) -> CheckState | None:
    """Return a status's state, corrected where the server's own is misleading."""
    # A run is cancelled when the next push comes, and that is filed as a failure.
    if status.state == "failing" and _CANCELLED.match(status.report):
        return "cancelled"
    # Forgejo, and Gitea before 1.25, file a skipped job as a success.
    if status.state == "passing" and status.report == _SKIPPED:
        return None
    # A blocked job waits for a person, unless `_check_of_job` finds that its run goes on.
    if status.state == "running" and status.report == _BLOCKED:
        return "waiting"
    return status.state
