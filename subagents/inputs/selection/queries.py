"""From what someone typed to repositories: by code where it can, else by a model's checked pick."""

import asyncio

from subagents.base.errors import GoferError, UsageError
from subagents.base.text import count, one_line, shorten
from subagents.engine import Context
from subagents.git.repository import Repository

MAX_QUERY_LENGTH = 1000


async def select_repositories(context: Context, query: str | None) -> tuple[Repository, ...]:
    """The repositories that `query` means, or all of them. A correction becomes a notice."""
    visible = context.scope.repositories
    if not visible:
        raise GoferError(context.scope.empty_advice)
    if not query or not query.strip():
        return visible
    if len(query) > MAX_QUERY_LENGTH:
        raise UsageError(f"Name the repositories in at most {MAX_QUERY_LENGTH:,} characters.")
    exact = next((item for item in visible if item.name == query), None)
    if exact:
        return (exact,)

    from subagents.inputs.selection.matching import Matcher, OutsideWorkspace

    matcher = Matcher(visible, context.settings.workspace)
    try:
        match = await asyncio.to_thread(matcher.match, query)
    except OutsideWorkspace as refusal:
        nearest = matcher.nearest(query.rstrip("/").rpartition("/")[2])
        raise GoferError(f"{refusal} Nearest names: {', '.join(nearest)}.") from None

    typed = shorten(one_line(query.replace(f"{context.settings.workspace}/", "").strip()), 100)
    excuse = ""
    if match is None and context.engine.runner.has_model:
        from subagents.inputs.selection.picking import pick

        try:
            match = await pick(context, matcher, query)
        except GoferError as error:
            excuse = f" The model could not help: {error}"
    elif match is None and " " in typed:
        excuse = " To describe one in words, set ANTHROPIC_API_KEY or OPENAI_API_KEY."
    if match is None:
        nearest = matcher.nearest(typed)
        raise GoferError(
            f"No repository matches “{typed}”. Nearest names: {', '.join(nearest)}.{excuse}"
        )
    if match.correction:
        context.span.notice(match.correction)
    return match.repositories


async def select_one(context: Context, query: str | None) -> Repository:
    """The one repository that an errand is about. With no query there must be only one."""
    found = await select_repositories(context, query)
    if len(found) == 1:
        return found[0]
    if not query and (root := [item for item in found if item.path == context.settings.workspace]):
        return root[0]
    names = shorten(", ".join(item.name for item in found), 300)
    raise UsageError(f"Name one of the {count(len(found), 'repository', 'repositories')}: {names}.")
