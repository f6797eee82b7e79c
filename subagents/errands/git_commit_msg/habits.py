"""Learns the form of a log's first lines: ticket, emoji, prefix, case, full stop and length."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from subagents.errands.git_commit_msg.commitlint import TYPES
from subagents.errands.git_commit_msg.tickets import LEADING_TICKET

_EMOJI = r":[a-z][a-z0-9_+-]*:|[\u2190-\u2bff\U0001f000-\U0001faff][\ufe0f\u200d\u2640-\u2642]*"
_AREA = r"[\w.@*{][\w./@*{}+#-]*(?:, ?[\w./@*{}+-]+)*(?:\([^()]*\))?"
_TITLE = re.compile(
    rf"(?P<ticket>{LEADING_TICKET} +)?(?:(?P<emoji>{_EMOJI}) *)?"
    rf"(?:(?P<bare>{_AREA})!?: +|\[(?P<bracketed>[^\[\]]{{1,40}})\](?P<colon>:?) *)?(?P<subject>.*)"
)
# Git or a bot wrote such titles, so they say nothing of how the team writes.
_AUTOMATIC = re.compile(
    r'Revert "|Merge |(?:fixup|squash|amend)! |Initial commit$|v?\d+\.\d+\.\d+\S*$'
    r"|.{0,30}\b(?:[Bb]ump \S+ from \S+ to |[Bb]ump the \S+ group|[Uu]pdate dependency \S+ to )"
)
# Each type has its emoji and its shortcode from gitmoji.dev.
_GITMOJI = {
    "feat": ("✨", ":sparkles:"),
    "fix": ("🐛", ":bug:"),
    "docs": ("📝", ":memo:"),
    "refactor": ("♻️", ":recycle:"),
    "perf": ("⚡️", ":zap:"),
    "test": ("✅", ":white_check_mark:"),
    "build": ("📦️", ":package:"),
    "ci": ("👷", ":construction_worker:"),
    "chore": ("🔧", ":wrench:"),
    "style": ("🎨", ":art:"),
    "revert": ("⏪️", ":rewind:"),
}
_ENOUGH_TO_TELL = 5
_LONGEST_TITLE = 120


@dataclass(frozen=True)
class CommitTitle:
    """The first line of a commit message, in its parts. A part that it lacks is empty."""

    ticket: str
    emoji: str
    prefix: str
    # How the prefix is written: `{}: `, `[{}] `, or empty with none.
    shape: str
    subject: str

    @property
    def type(self) -> str:
        """Return the prefix without its scope: `fix` for `fix(api)`."""
        return self.prefix.partition("(")[0]


@dataclass(frozen=True)
class Habits:
    """The form that most of a log's titles have."""

    has_ticket: bool
    # Both have the commonest first, and are empty unless most titles have one.
    emojis: tuple[str, ...]
    prefixes: tuple[str, ...]
    # How the prefix is written, as in `CommitTitle.shape`.
    shape: str
    # The prefixes say what kind of change it is, as `[FIX]` does, and not where.
    names_types: bool
    capitalises: bool
    # The full stop that ends most subjects, if one does.
    stop: str
    usual_length: int
    longest: int
    has_bodies: bool

    def emoji_for(self, type: str, written: str) -> str:
        """Return the emoji for a title: the `written` one if the log uses it, else the type's."""
        if not self.emojis:
            return ""
        if written in self.emojis:
            return written
        emoji, shortcode = _GITMOJI.get(type, _GITMOJI["chore"])
        return shortcode if self.emojis[0].startswith(":") else emoji

    def prefix_for(self, type: str, written: str, paths: Sequence[str]) -> str:
        """Return the prefix for a title, with its punctuation, such as `net: ` or `[FIX] `.

        `written` is the model's scope. Where that will not do, the changed `paths` decide.
        """
        if not self.shape:
            return ""
        # The order is reversed so that the commonest spelling of a prefix comes last, and wins.
        usual_spellings = {name.lower(): name for name in reversed(self.prefixes)}
        if self.names_types:
            usual_types = [name.partition("(")[0] for name in self.prefixes]
            name = self._in_usual_case(type, usual_types)
            # A scope is added only if the log's own prefixes have scopes, as in `fix(api)`.
            if written and any("(" in prefix for prefix in usual_spellings):
                name += f"({written})"
        elif re.fullmatch(_AREA, written) or written.lower() in usual_spellings:
            name = usual_spellings.get(written.lower()) or self._in_usual_case(
                written, self.prefixes
            )
        else:
            name = self._area_from_paths(paths)
        return self.shape.format(name) if name else ""

    def _area_from_paths(self, paths: Sequence[str]) -> str:
        """Return the known prefix that all the paths have in them, else their common folder."""
        stems = [f"/{os.path.splitext(path)[0].lower()}/" for path in paths]
        shared_prefixes = [
            prefix
            for prefix in self.prefixes
            if all(f"/{prefix.lower()}/" in stem for stem in stems)
        ]
        if shared_prefixes:
            return max(shared_prefixes, key=len)
        if len(self.prefixes) == 1:
            return self.prefixes[0]
        folder = os.path.commonpath([stem.strip("/") for stem in stems]) if stems else ""
        if len(stems) == 1:
            # The common path of a single file is the file itself, so take its folder if it has one.
            folder = os.path.dirname(folder) or folder
        prefixes_are_paths = any("/" in name for name in self.prefixes)
        name = folder if prefixes_are_paths else os.path.basename(folder)
        return self._in_usual_case(name, self.prefixes) if re.fullmatch(_AREA, name) else ""

    @staticmethod
    def _in_usual_case(name: str, usual: Sequence[str]) -> str:
        """Return `name` in the letter case that the `usual` prefixes have."""
        if _is_majority([prefix.isupper() for prefix in usual]):
            return name.upper()
        if _is_majority([prefix[0].isupper() for prefix in usual]):
            return name[:1].upper() + name[1:]
        return name.lower() if all(prefix == prefix.lower() for prefix in usual) else name


def split_title(text: str) -> CommitTitle:
    """Split the first line of a commit message into ticket, emoji, prefix and subject."""
    match = _TITLE.match(text)
    assert match  # Every part of the pattern is optional.
    if match["bare"]:
        prefix = match["bare"]
        shape = "{}: "
    elif match["bracketed"]:
        prefix = match["bracketed"].strip()
        shape = "[{}]" + match["colon"] + " "
    else:
        prefix = ""
        shape = ""
    return CommitTitle(match["ticket"] or "", match["emoji"] or "", prefix, shape, match["subject"])


def title_of(message: str) -> str:
    """Return a message's first line, without a pull request's number at its end."""
    # A forge adds the pull request's number, and a model that saw it would invent one.
    return re.sub(r" \(#\d+\)$", "", message.partition("\n")[0][:_LONGEST_TITLE])


def written_by_people(history: Sequence[str]) -> list[str]:
    """Return the messages that neither git nor a bot wrote."""
    return [message for message in history if not _AUTOMATIC.match(title_of(message))]


def is_plainly_unconventional(history: Sequence[str]) -> bool:
    """Return whether a log of several titles has at most a quarter of Conventional Commits."""
    titles = [split_title(title_of(message)) for message in written_by_people(history)]
    conventional_count = sum(
        title.shape == "{}: " and title.type.lower() in TYPES for title in titles
    )
    return len(titles) >= _ENOUGH_TO_TELL and conventional_count * 4 <= len(titles)


def learn_habits(messages: Sequence[str]) -> Habits | None:
    """Return the habits of a log, or None if it is empty or keeps to Conventional Commits."""
    lines = [title_of(message) for message in messages]
    titles = [split_title(line) for line in lines]
    conventional = [
        title.shape == "{}: " and title.type in TYPES and not title.emoji for title in titles
    ]
    has_ticket = _is_majority([bool(title.ticket) for title in titles])
    if not titles or (_is_majority(conventional) and not has_ticket):
        return None
    shapes = [title.shape for title in titles if title.shape]
    shape = _by_frequency(shapes)[0] if len(shapes) * 2 > len(titles) else ""
    prefixed = [title for title in titles if shape and title.shape == shape and title.prefix]
    emojis = [title.emoji for title in titles if title.emoji]
    # Only titles of the usual shape count, since `net: add x` and `Add x` often share a log.
    subjects = [title.subject for title in titles if title.shape == shape and title.subject]
    starts = (re.sub(f"^{LEADING_TICKET} +", "", subject)[:1] for subject in subjects)
    # Only letters that have two cases show whether subjects are capitalised.
    initials = [letter for letter in starts if letter.lower() != letter.upper()]
    stops = [subject[-1] for subject in subjects if subject[-1] in ".。"]
    return Habits(
        has_ticket=has_ticket,
        emojis=_by_frequency(emojis) if len(emojis) * 2 > len(titles) else (),
        prefixes=_by_frequency([title.prefix for title in prefixed]),
        shape=shape,
        names_types=_is_majority([title.type.lower() in TYPES for title in prefixed]),
        capitalises=_is_majority([letter.isupper() for letter in initials]),
        stop=_by_frequency(stops)[0] if len(stops) * 2 > len(subjects) else "",
        usual_length=int(median(map(len, subjects or lines))),
        longest=max(map(len, lines)),
        # Bodies count as a habit if more than one message in ten has one.
        has_bodies=sum("\n" in message for message in messages) * 10 > len(messages),
    )


def _is_majority(answers: Sequence[bool]) -> bool:
    return sum(answers) * 2 > len(answers)


def _by_frequency(values: Sequence[str]) -> tuple[str, ...]:
    """Return the distinct values, the commonest first."""
    return tuple(value for value, _ in Counter(values).most_common())
