"""The stand-up: one message, with everything in a file when that is too little room."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import discord

from bot.discord.messages.markup import label, plain, size
from bot.discord.messages.reply import Reply
from bot.discord.render.cards import AMBER, GREEN, RED
from bot.phrases import footer, short_list
from bot.phrases import radar as phrases
from subagents.base.text import count
from subagents.core.outcome import Outcome
from subagents.radar.groups import OverlapGroup, group_overlaps
from subagents.radar.results import Overlap
from subagents.team.standup.facts import LandedCommit, Person, StandupFacts, UnlandedWork
from subagents.team.standup.report import Standup

T = TypeVar("T")

# Under an embed's 4,096, since redaction on the way out can lengthen the text a little.
_MAX_DESCRIPTION_SIZE = 3900
# This is held back for blank lines, and for the line that points to the file.
_RESERVED_SIZE = 100
_MAX_NAME = 60
_MAX_TEXT = 100
_MAX_LINK = 300
# The shares of each list to show, tried in turn until the stand-up fits. Every list is cut by the
# same share, so that whoever did more work keeps more lines.
_SHARES_TO_TRY = (*(0.8**step for step in range(1, 25)), 0)
_LEAST_ENTRIES = 3
_MOST_NOTES = 4


def standup_reply(outcome: Outcome[Standup]) -> Reply:
    """Return the stand-up as one embed. If that had to be cut, the whole is attached."""
    facts = outcome.result.facts
    title = f"**Stand-up** since <t:{int(facts.since.timestamp())}:f>"
    summary = []
    if outcome.result.headline:
        summary.append(plain(outcome.result.headline, 300))
    summary.append(facts.totals if facts.repos else "Nothing could be read.")

    notes = [_bots_line(facts)] if facts.bots else []
    notes += [f"⚠️ {plain(phrases.unchecked(skipped), 200)}" for skipped in facts.unchecked]
    ending = notes[:_MOST_NOTES]
    if outcome.notices:
        ending.append(plain(" ".join(outcome.notices), 300))

    full_sections = _sections(facts, share=1)
    size_limit = (
        _MAX_DESCRIPTION_SIZE - size("\n".join([title, *summary, *ending])) - _RESERVED_SIZE
    )
    fits = size("\n\n".join(full_sections)) <= size_limit
    shown = full_sections if fits else _shortened_sections(facts, size_limit)
    files = {}
    is_cut = shown != full_sections or len(notes) > _MOST_NOTES
    if is_cut:
        ending.append("The whole stand-up is in the file.")
        document = "\n\n".join(["\n".join(summary), *full_sections, *notes])
        # Markdown breaks a line only after two spaces.
        files["standup.md"] = document.replace("\n", "  \n")
    paragraphs = ["\n".join([title, *summary]), *shown, "\n".join(ending)]
    embed = discord.Embed(description="\n\n".join(filter(None, paragraphs)), colour=_colour(facts))
    embed.set_footer(text=label(footer(outcome.usage, outcome.seconds), 200))
    return Reply(embeds=[embed], files=files)


def _colour(facts: StandupFacts) -> int:
    if facts.conflicts:
        return RED
    return AMBER if facts.gaps or facts.unchecked else GREEN


def _sections(facts: StandupFacts, share: float) -> list[str]:
    """Return each person's section, with `share` of the items in each of its lists."""
    writer = _SectionWriter(share, names_repos=len(facts.repos) > 1)
    return [writer.section(person) for person in facts.people]


def _shortened_sections(facts: StandupFacts, size_limit: int) -> list[str]:
    """Return sections that fit `size_limit`. Lists are cut first, and then people left out."""
    for share in _SHARES_TO_TRY:
        sections = _sections(facts, share)
        if size("\n\n".join(sections)) <= size_limit:
            break
    while size("\n\n".join(sections)) > size_limit:
        sections.pop()
    return sections


@dataclass(frozen=True)
class _SectionWriter:
    """The writer of people's sections, which shows only a share of each list."""

    # From 1, for every item of a list, down to 0, for only the first.
    share: float
    # Whether each entry names its repository.
    names_repos: bool

    def section(self, person: Person) -> str:
        """Return what a person landed, is working on, and conflicts with."""
        # The squash of a single commit is listed as an ordinary commit.
        commits = [landed for landed in person.landed if len(landed.squashed) <= 1]
        squashes = [landed for landed in person.landed if len(landed.squashed) > 1]
        underway = sorted(person.underway, key=lambda work: work.line.updated, reverse=True)
        with_people = [conflict for conflict in person.conflicts if not conflict.bots]
        with_bots = group_overlaps(conflict for conflict in person.conflicts if conflict.bots)

        lines = [f"**{plain(person.name, _MAX_NAME)}**"]
        if len(commits) > 1:
            title = f"✅ Landed {count(len(commits), 'commit')}"
            lines.append(self._bullet_list(title, commits, self._commit_line))
        elif commits:
            lines.append(f"✅ Landed {self._commit_line(commits[0])}")
        lines += self._entries(squashes, self._squash_entry, "landed")
        lines += self._entries(underway, self._underway_entry, "in progress")
        lines += self._entries(with_people, self._conflict_entry, "in conflict")
        lines += self._entries(with_bots, self._bot_conflict_entry, "with bots")
        return "\n".join(lines)

    def _entries(self, items: Sequence[T], render: Callable[[T], str], kind: str) -> list[str]:
        """Render a share of the items, but at least a few, and count the rest as `kind`."""
        least = _LEAST_ENTRIES if self.share else 1
        entries = [render(item) for item in self._first_share(items, least)]
        rest = len(items) - len(entries)
        if rest:
            entries.append(f"-# and {rest:,} more {kind}")
        return entries

    def _bullet_list(self, title: str, items: Sequence[T], render: Callable[[T], str]) -> str:
        """Render a share of the items as bullets under `title`, and count the rest."""
        bullets = [render(item) for item in self._first_share(items, least=1)]
        rest = len(items) - len(bullets)
        if rest:
            bullets[-1] += f" (+{rest:,} more)"
        return "\n- ".join([title, *bullets])

    def _first_share(self, items: Sequence[T], least: int) -> Sequence[T]:
        """Return the writer's share of the items from the start, but at least `least` items."""
        return items[: max(least, math.ceil(len(items) * self.share))]

    def _repo_suffix(self, repo: str) -> str:
        return f" · {plain(repo, _MAX_NAME)}" if self.names_repos else ""

    def _commit_line(self, landed: LandedCommit) -> str:
        sha = _link(f"`{landed.commit.sha[:7]}`", landed.url)
        return f"{sha} {_subject(landed.commit.subject)}{self._repo_suffix(landed.repo)}"

    def _squash_entry(self, landed: LandedCommit) -> str:
        title = f"✅ Landed {count(len(landed.squashed), 'commit')} as {self._commit_line(landed)}"
        return self._bullet_list(title, landed.squashed, _subject)

    def _underway_entry(self, work: UnlandedWork) -> str:
        branch = _link(plain(work.line.branch or "a detached HEAD", _MAX_NAME), work.url)
        title = f"🔧 Working on {branch} · {work.summary}"
        if len(work.subjects) == 1:
            return f"{title}: {_subject(work.subjects[0])}{self._repo_suffix(work.repo)}"
        return self._bullet_list(title + self._repo_suffix(work.repo), work.subjects, _subject)

    def _conflict_entry(self, conflict: Overlap) -> str:
        sides = f"{plain(conflict.a, _MAX_NAME)} and {plain(conflict.b, _MAX_NAME)}"
        files = plain(short_list(conflict.conflicts, 2), _MAX_TEXT)
        return f"🔴 Conflict: {sides} in {files}{self._repo_suffix(conflict.repo)}"

    def _bot_conflict_entry(self, group: OverlapGroup) -> str:
        branch = plain(group.line.name, _MAX_NAME)
        bots = plain(phrases.bots_branches(group, 2), 150)
        return f"🔴 Conflict: {branch} and {bots}{self._repo_suffix(group.repo)}"


def _subject(text: str) -> str:
    """Return a commit's subject as safe markup."""
    return plain(text, _MAX_TEXT)


def _bots_line(facts: StandupFacts) -> str:
    names = plain(short_list([bot.name for bot in facts.bots]), 150)
    landed = count(sum(bot.commits_landed for bot in facts.bots), "commit")
    underway = sum(len(bot.underway) for bot in facts.bots)
    return f"🤖 Bots ({names}): {landed} landed, {underway:,} in progress"


def _link(markup: str, url: str | None) -> str:
    """Return `markup` as a link to `url`, or as it is if the URL is missing or too long."""
    return f"[{markup}]({url})" if url and len(url) <= _MAX_LINK else markup
