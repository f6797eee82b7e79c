"""Having a forge run a commit's failed jobs again."""

from subagents.engine import Context
from subagents.git.repository import Repository
from subagents.permissions import Action
from subagents.settings.tool_names import RERUN_TOOL
from subagents.tools.execution import authorize
from subagents.tools.forge.posting import Poster, Receipt


def request_text(sha: str) -> str:
    """Return what is approved."""
    return f"Run the failed jobs of {sha[:7]} again."


async def rerun_failed_jobs(context: Context, repository: Repository, sha: str) -> Receipt:
    """Start the failed jobs again. They have then not failed, so a second press starts none."""
    poster = await Poster.open(context, repository, RERUN_TOOL)
    forge = poster.forge
    runs = sorted({job.run for job in await forge.jobs_of_commit(sha) if job.has_failed})
    if not runs:
        return Receipt(None, is_new=False, words=f"No job of {sha[:7]} is failing now.")
    summary = f"Run checks of {repository.name} again"
    await authorize(context, Action(RERUN_TOOL, "outside"), summary, request_text(sha))

    async def send() -> str:
        addresses = [await forge.rerun_failed_jobs(run) for run in runs]
        return addresses[0]

    url = await poster.send_and_log(send)
    return Receipt(url, is_new=True, words=f"The failed jobs of {sha[:7]} are running again.")
