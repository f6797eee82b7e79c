"""Who may have tests run: what the rules forbid, and the admin's yes that a fork's code needs."""

from subagents.admin.asking import admin_agrees
from subagents.base.errors import Denied, GoferError
from subagents.engine import Context
from subagents.git.queries import list_commits
from subagents.git.repository import Repository
from subagents.permissions import Action
from subagents.settings.schema import RepoSettings


async def require_testing(context: Context, tool: str) -> None:
    """Raise unless `tool` may run tests here, and there is a sandbox to run them in.

    Asking for a run or a search is the consent to it, but a rule or the profile can forbid it.
    """
    for name in (tool, "run_tests"):
        decision = context.permissions.decide(Action(name))
        if decision.answer == "deny":
            raise Denied(f"Denied: {decision.reason}.")
    cause = await context.engine.sandbox.cause()
    if cause:
        raise GoferError(f"Gofer runs tests only in its sandbox. {cause}")


async def consent_is_given() -> bool:
    """Let a fork's `setup` reach the registries, as whoever allowed its code has agreed to."""
    return True


async def allowed_fork_commits(
    context: Context,
    tool: str,
    repository: Repository,
    commands: RepoSettings,
    tips: list[str],
    about: str = "",
) -> set[str]:
    """Return the commits in the history of `tips` that are on no branch or tag.

    Such code may be a fork's. Unless a command in the terminal names it, this raises Denied until
    an admin allows it to run.
    """
    trusted_refs = ["--branches", "--remotes", "--tags"]
    if not repository.layout.bare:
        trusted_refs.append("HEAD")
    forks = set(await list_commits(repository.git, *tips, "--not", *trusted_refs, "--"))
    is_own_command = context.caller.at_terminal and context.workbench is None
    if forks and not is_own_command:
        question = f"run code that is on no branch of {repository.name}, such as a fork's"
        place = f"{about}, at {tips[0]}" if about else f"At {tips[0]}"
        if not await admin_agrees(context, tool, question, f"# {place}\n{commands.script}"):
            raise Denied("Denied: code from a fork runs only after an admin's yes.")
    return forks
