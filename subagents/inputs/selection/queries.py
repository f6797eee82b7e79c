"""Selects repositories for a query: by code where it can, else by a model's checked pick."""

import asyncio

from subagents.base.errors import GoferError, UsageError
from subagents.base.text import count, one_line, shorten
from subagents.engine import Context
from subagents.git.repository import Repository

MAX_QUERY_LENGTH = 1000


async def select_repositories(context: Context, query: str | None) -> tuple[Repository, ...]:
    """Return the repositories that `query` means, or all without one.

    A correction becomes a notice.
    """
    visible = context.scope.repositories
    if not visible:
        raise GoferError(context.scope.empty_advice)
    if not query or not query.strip():
        return visible
    if len(query) > MAX_QUERY_LENGTH:
        raise UsageError(f"Name the repositories in at most {MAX_QUERY_LENGTH:,} characters.")
    exact = next((repository for repository in visible if repository.name == query), None)
    if exact:
        return (exact,)

    from subagents.inputs.selection.matching import OutsideWorkspace, RepositoryMatcher

    matcher = RepositoryMatcher(visible, context.settings.workspace)
    try:
        match = await asyncio.to_thread(matcher.match, query)
    except OutsideWorkspace as refusal:
        nearest = matcher.nearest(query.rstrip("/").rpartition("/")[2])
        raise GoferError(f"{refusal} Nearest names: {', '.join(nearest)}.") from None

    typed = shorten(one_line(query.replace(f"{context.settings.workspace}/", "").strip()), 100)
    note = ""
    if match is None and context.engine.runner.has_model:
        from subagents.inputs.selection.picking import pick

        try:
            match = await pick(context, matcher, query)
        except GoferError as error:
            note = f" The model could not help: {error}"
    elif match is None and " " in typed:
        note = " To describe one in words, set ANTHROPIC_API_KEY or OPENAI_API_KEY."
    if match is None:
        nearest = matcher.nearest(typed)
        raise GoferError(
            f"No repository matches “{typed}”. Nearest names: {', '.join(nearest)}.{note}"
        )
    if match.correction:
        context.span.notice(match.correction)
    return match.repositories


async def select_one(context: Context, query: str | None) -> Repository:
    """Return the one repository that `query` means, or raise UsageError if it means several.

    Without a query, a repository at the top of the workspace goes before those inside it.
    """
    repositories = await select_repositories(context, query)
    if len(repositories) == 1:
        return repositories[0]
    if not query:
        for repository in repositories:
            if repository.path == context.settings.workspace:
                return repository
    names = shorten(", ".join(repository.name for repository in repositories), 300)
    how_many = count(len(repositories), "repository", "repositories")
    raise UsageError(f"Name one of the {how_many}: {names}.")
