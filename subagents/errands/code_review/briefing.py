"""What every part is told: what the pull request says it does, and how the team reviews."""

import re
from dataclasses import replace

from subagents.base.concurrency import together
from subagents.base.text import decode
from subagents.engine import Context
from subagents.forges.facts import ForgeError
from subagents.forges.hosts import site_of
from subagents.inputs.diffs.source import DiffSource
from subagents.inputs.files import Files
from subagents.runner.sizing import start_of

_FOR_REVIEWS = ("REVIEW.md", ".github/REVIEW.md", ".cursor/BUGBOT.md")
_FOR_AGENTS = ("AGENTS.md", "CLAUDE.md", ".github/copilot-instructions.md")
_REVIEW_SECTION = re.compile(
    r"^(#+) [^\n]*\breview[^\n]*\n.*?(?=^(?!\1#)#+ |\Z)", re.IGNORECASE | re.MULTILINE | re.DOTALL
)
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_MOST_BYTES = 50_000
# Shares of a call's room, and the most tokens however large that is.
_PURPOSE_SHARE = 0.06
_GUIDANCE_SHARE = 0.1
_MOST_TOKENS = 2000


async def briefing_for(context: Context, source: DiffSource, room: int) -> tuple[str, str]:
    """The purpose and the guidance, each under its heading, or empty."""
    purpose, guidance = await together(_purpose(context, source), _guidance(context, source))

    def section(title: str, text: str, share: float) -> str:
        clean = re.sub(r"\s*\n", "\n", _COMMENT.sub("", context.redact(text))).strip()
        kept = start_of(clean, min(int(room * share), _MOST_TOKENS)).rstrip()
        # Quoted, so that a heading in it cannot pass for one of the prompt's.
        return kept and f"# {title}\n> " + kept.replace("\n", "\n> ") + "\n\n"

    return (
        section("The pull request, in its author's words", purpose, _PURPOSE_SHARE),
        section("The team's guidance", guidance, _GUIDANCE_SHARE),
    )


async def _purpose(context: Context, source: DiffSource) -> str:
    if not (source.repository and source.changes and source.changes.pull):
        return ""
    remote = await source.repository.remote()
    if not (remote and site_of(remote, context.settings)):
        return ""
    try:
        opening = await (await context.engine.forges.at(remote)).issue(source.changes.pull)
    except ForgeError as error:
        context.span.notice(f"The pull request's description was not read. {error}")
        return ""
    return f"{opening.title}\n{opening.body[:_MOST_BYTES]}"


async def _guidance(context: Context, source: DiffSource) -> str:
    """What is written for reviews comes first. A branch does not get to rewrite it."""
    repository = source.repository
    if repository is None:
        return ""
    if source.changes and source.changes.head and not repository.revision:
        repository = replace(repository, revision=source.changes.base)
    files = Files.of(context, repository)
    names = (*_FOR_REVIEWS, *_FOR_AGENTS)
    found = await together(*(files.read(name, _MOST_BYTES) for name in names))
    texts = {name: decode(data) for name, data in zip(names, found, strict=True) if data}
    own = [texts[name] for name in _FOR_REVIEWS if name in texts]
    general = [texts[name] for name in _FOR_AGENTS if name in texts]
    own += [section[0] for text in general for section in _REVIEW_SECTION.finditer(text)]
    return "\n".join(dict.fromkeys([*own, *(_REVIEW_SECTION.sub("", it) for it in general[:1])]))
