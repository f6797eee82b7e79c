"""Writes what every call of a review is told: the change's purpose and the team's guidance."""

import re
from dataclasses import replace

from subagents.base.concurrency import together
from subagents.base.text import decode_without_zeros
from subagents.engine import Context
from subagents.forges.facts import ForgeError
from subagents.forges.hosts import forge_host_of
from subagents.inputs.diffs.source import DiffSource
from subagents.inputs.files import Files
from subagents.runner.sizing import start_of

_REVIEW_FILES = ("REVIEW.md", ".github/REVIEW.md", ".cursor/BUGBOT.md")
_AGENT_FILES = ("AGENTS.md", "CLAUDE.md", ".github/copilot-instructions.md")
_REVIEW_SECTION = re.compile(
    r"^(#+) [^\n]*\breview[^\n]*\n.*?(?=^(?!\1#)#+ |\Z)", re.IGNORECASE | re.MULTILINE | re.DOTALL
)
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_MOST_BYTES = 50_000
# Each section gets its share of a call's room, but never more than `_MOST_TOKENS`.
_PURPOSE_SHARE = 0.06
_GUIDANCE_SHARE = 0.1
_MOST_TOKENS = 2000


async def briefing_for(context: Context, source: DiffSource, room: int) -> tuple[str, str]:
    """Return the prompt's sections on the change's purpose and on the team's guidance.

    Each takes a small share of `room`, the tokens of one call, and is "" if it has no text.
    """
    purpose, guidance = await together(
        _read_purpose(context, source), _read_guidance(context, source)
    )

    def section(title: str, text: str, share: float) -> str:
        clean = re.sub(r"\s*\n", "\n", _COMMENT.sub("", context.redact(text))).strip()
        excerpt = start_of(clean, min(int(room * share), _MOST_TOKENS)).rstrip()
        if not excerpt:
            return ""
        # The text is quoted, so that a heading in it cannot pass for one of the prompt's.
        quoted = excerpt.replace("\n", "\n> ")
        return f"# {title}\n> {quoted}\n\n"

    return (
        section("The pull request, in its author's words", purpose, _PURPOSE_SHARE),
        section("The team's guidance", guidance, _GUIDANCE_SHARE),
    )


async def _read_purpose(context: Context, source: DiffSource) -> str:
    """Return the title and description of the pull request under review, or "" if there is none."""
    if not (source.repository and source.changes and source.changes.pull):
        return ""
    remote = await source.repository.remote()
    if not (remote and forge_host_of(remote, context.settings)):
        return ""
    try:
        forge = await context.engine.forges.at(remote)
        opening = await forge.issue(source.changes.pull, is_pull=True)
    except ForgeError as error:
        context.span.notice(f"The pull request's description was not read. {error}")
        return ""
    return f"{opening.title}\n{opening.body[:_MOST_BYTES]}"


async def _read_guidance(context: Context, source: DiffSource) -> str:
    """Return the repository's guidance: what is written for reviews, then its notes for agents.

    The guidance is read from before the change, so that a branch cannot rewrite it.
    """
    repository = source.repository
    if repository is None:
        return ""
    if source.changes and source.changes.head and not repository.revision:
        repository = replace(repository, revision=source.changes.base)
    files = Files.of(context, repository)
    names = (*_REVIEW_FILES, *_AGENT_FILES)
    contents = await together(*(files.read(name, _MOST_BYTES) for name in names))
    texts = {
        name: decode_without_zeros(data) for name, data in zip(names, contents, strict=True) if data
    }
    for_reviews = [texts[name] for name in _REVIEW_FILES if name in texts]
    for_agents = [texts[name] for name in _AGENT_FILES if name in texts]
    for text in for_agents:
        for_reviews += [section[0] for section in _REVIEW_SECTION.finditer(text)]
    # Of the notes for agents, only the first file is given in full. Its sections on reviews are
    # already in `for_reviews`.
    general = [_REVIEW_SECTION.sub("", for_agents[0])] if for_agents else []
    return "\n".join(dict.fromkeys([*for_reviews, *general]))
