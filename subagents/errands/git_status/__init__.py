"""Reports the state of repositories. Every fact comes from git; a model at most picks which."""

import asyncio
from dataclasses import dataclass, field, replace

from subagents.base.concurrency import SharedTasks
from subagents.base.errors import GitError, GoferError
from subagents.base.serial import to_yaml
from subagents.base.text import count, shorten
from subagents.engine import Context, Engine, per_engine
from subagents.errands import Errand
from subagents.git.repository import Repository
from subagents.git.status import Status
from subagents.inputs.selection.queries import select_repositories
from subagents.secrets.redaction import Redactor


@dataclass(frozen=True)
class StatusRequest:
    query: str | None = field(
        default=None,
        metadata={"description": "A repository's name, path or glob. Leave out for all."},
    )
    # How many seconds to wait for the forge's checks or the radar.
    patience: float = field(default=3.0, metadata={"tool": False})
    # The page of a mirror's branches whose checks are read.
    page: int = field(default=0, metadata={"tool": False})
    # Whether to mark branches that conflict. JSON has no marks, so it need not wait for the radar.
    marks_conflicts: bool = field(default=False, metadata={"tool": False})


@dataclass(frozen=True)
class StatusReport:
    repos: tuple[Status, ...]


class StatusReader:
    """Reads a bounded number of repositories at once, and each only once however many ask."""

    def __init__(self, redact: Redactor, at_once: int) -> None:
        self._redact = redact
        self._slots = asyncio.Semaphore(at_once)
        self._reads: SharedTasks[Status] = SharedTasks()
        self._batches: SharedTasks[list[Status]] = SharedTasks()

    async def read(self, repositories: tuple[Repository, ...]) -> list[Status]:
        """Return each repository's status. Callers who ask at the same time share the work."""

        async def read_all() -> list[Status]:
            return await asyncio.gather(*map(self._read_once, repositories))

        return await self._batches.share(repositories, read_all)

    async def _read_once(self, repository: Repository) -> Status:
        return await self._reads.share(repository, lambda: self._read(repository))

    async def _read(self, repository: Repository) -> Status:
        """Return a repository's redacted status, which holds the error if git cannot read it."""
        try:
            async with self._slots:
                status = await repository.status()
        except GitError as error:
            return Status(name=repository.name, error=self._redact(str(error)))
        commits = (
            replace(commit, subject=self._redact(commit.subject)) for commit in status.commits
        )
        return replace(status, commits=tuple(commits))


@per_engine
def status_reader(engine: Engine) -> StatusReader:
    return StatusReader(engine.redact, engine.settings.git_concurrency)


async def git_status(context: Context, request: StatusRequest) -> StatusReport:
    """Return the status of the repositories that the request's query means."""
    repositories = await select_repositories(context, request.query)
    unreadable_folders = context.scope.unreadable
    if unreadable_folders and not request.query:
        names = shorten(", ".join(unreadable_folders), 200)
        context.span.notice(
            f"No permission to look in {count(len(unreadable_folders), 'folder')}: {names}."
        )
    statuses = await status_reader(context.engine).read(repositories)
    if any(status.is_mirror for status in statuses):
        from subagents.errands.git_status.forge_facts import with_forge_facts

        statuses = await with_forge_facts(context, statuses, request.patience, request.page)
    if len(statuses) > 1:
        return StatusReport(tuple(statuses))
    status = _with_safe_paths(context, repositories[0], statuses[0])
    if request.marks_conflicts and _may_conflict(status):
        from subagents.radar.marks import with_marks

        status = await with_marks(context, status, request.patience)
    return StatusReport((status,))


def _with_safe_paths(context: Context, repository: Repository, status: Status) -> Status:
    """Return the status with its paths redacted, and guarded files not named."""
    is_guarded = context.permissions.guard("read_file")
    prefix = repository.prefix_in(context.settings.workspace)

    def shown(path: str) -> str:
        return "a guarded file" if is_guarded(prefix + path.rstrip("/")) else context.redact(path)

    paths = {kind: list(map(shown, paths)) for kind, paths in status.paths.items()}
    return replace(status, paths=paths)


def _may_conflict(status: Status) -> bool:
    """Return whether the status shows a branch that the radar may find conflicts for.

    A checkout shows its own branch, and the default branch counts only once it is ahead.
    """
    is_default = status.branch in ("main", "master") and not status.ahead
    return bool(status.head and (status.is_mirror or (status.branch and not is_default)))


def _to_text(report: StatusReport) -> str:
    if all(status.error for status in report.repos):
        raise GoferError(f"No repository could be read: {report.repos[0].error}.")
    return to_yaml(report)


ERRAND = Errand(
    name="git_status",
    description="Branch, ahead and behind, last commits, and how many files are uncommitted.",
    request=StatusRequest,
    from_text=StatusRequest,
    function=git_status,
    effect="reads",
    command="gitstatus",
    needs_model=False,
    reads_clone=True,
    to_text=_to_text,
)
