"""The form of a log's first lines, whatever it is: ticket, emoji, prefix, case, stop and length."""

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
# Git or a bot wrote these, so they say nothing of how the team writes.
_AUTOMATIC = re.compile(
    r'Revert "|Merge |(?:fixup|squash|amend)! |Initial commit$|v?\d+\.\d+\.\d+\S*$'
    r"|.{0,30}\b(?:[Bb]ump \S+ from \S+ to |[Bb]ump the \S+ group|[Uu]pdate dependency \S+ to )"
)
# From gitmoji.dev.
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


@dataclass(frozen=True)
class Title:
    ticket: str
    emoji: str
    prefix: str
    # How the prefix is written: `{}: `, `[{}] `, or empty with none.
    shape: str
    subject: str

    @property
    def type(self) -> str:
        return self.prefix.partition("(")[0]


@dataclass(frozen=True)
class Habits:
    """What most of the titles do."""

    has_ticket: bool
    # The commonest first; empty unless they are the habit.
    emojis: tuple[str, ...]
    prefixes: tuple[str, ...]
    shape: str
    # The prefixes say what kind of change it is, as `[FIX]` does, and not where.
    names_types: bool
    capitalises: bool
    stop: str
    usual_length: int
    longest: int
    has_bodies: bool

    def emoji_for(self, type: str, written: str) -> str:
        if not self.emojis or written in self.emojis:
            return written if self.emojis else ""
        return _GITMOJI.get(type, _GITMOJI["chore"])[self.emojis[0].startswith(":")]

    def prefix_for(self, type: str, written: str, paths: Sequence[str]) -> str:
        """With its punctuation. Where the model gave none that will do, the paths decide."""
        if not self.shape:
            return ""
        known = {name.lower(): name for name in reversed(self.prefixes)}
        if self.names_types:
            is_scoped = written and any("(" in name for name in known)
            names = [name.partition("(")[0] for name in self.prefixes]
            name = self._in_case(type, names) + (f"({written})" if is_scoped else "")
        elif re.fullmatch(_AREA, written) or written.lower() in known:
            name = known.get(written.lower()) or self._in_case(written, self.prefixes)
        else:
            name = self._area_of(paths)
        return self.shape.format(name) if name else ""

    def _area_of(self, paths: Sequence[str]) -> str:
        places = [f"/{os.path.splitext(path)[0].lower()}/" for path in paths]
        named = [it for it in self.prefixes if all(f"/{it.lower()}/" in at for at in places)]
        if named or len(self.prefixes) == 1:
            return max(named or self.prefixes, key=len)
        folder = os.path.commonpath([place.strip("/") for place in places]) if places else ""
        folder = os.path.dirname(folder) or folder if len(places) == 1 else folder
        has_paths = any("/" in name for name in self.prefixes)
        name = folder if has_paths else os.path.basename(folder)
        return self._in_case(name, self.prefixes) if re.fullmatch(_AREA, name) else ""

    @staticmethod
    def _in_case(name: str, usual: Sequence[str]) -> str:
        if _most([one.isupper() for one in usual]):
            return name.upper()
        if _most([one[0].isupper() for one in usual]):
            return name[:1].upper() + name[1:]
        return name.lower() if all(one == one.lower() for one in usual) else name


def split_title(text: str) -> Title:
    found = _TITLE.match(text)
    assert found
    shape = "{}: " if found["bare"] else f"[{{}}]{found['colon']} " if found["bracketed"] else ""
    prefix = found["bare"] or (found["bracketed"] or "").strip()
    return Title(found["ticket"] or "", found["emoji"] or "", prefix, shape, found["subject"])


def title_of(message: str) -> str:
    # A forge adds the pull request's number, and a model that saw it would invent one.
    return re.sub(r" \(#\d+\)$", "", message.partition("\n")[0][:120])


def by_people(history: Sequence[str]) -> list[str]:
    return [message for message in history if not _AUTOMATIC.match(title_of(message))]


def is_plainly_unconventional(history: Sequence[str]) -> bool:
    titles = [split_title(title_of(message)) for message in by_people(history)]
    typed = sum(one.shape == "{}: " and one.type.lower() in TYPES for one in titles)
    return len(titles) >= _ENOUGH_TO_TELL and typed * 4 <= len(titles)


def learn_habits(messages: Sequence[str]) -> Habits | None:
    """None for a log that is empty or keeps to Conventional Commits."""
    lines = [title_of(message) for message in messages]
    titles = [split_title(line) for line in lines]
    plain = [one.shape == "{}: " and one.type in TYPES and not one.emoji for one in titles]
    has_ticket = _most([bool(one.ticket) for one in titles])
    if not titles or (_most(plain) and not has_ticket):
        return None
    shapes = [one.shape for one in titles if one.shape]
    shape = _commonest(shapes)[0] if len(shapes) * 2 > len(titles) else ""
    prefixed = [one for one in titles if shape and one.shape == shape and one.prefix]
    emojis = [one.emoji for one in titles if one.emoji]
    # `net: add x` and `Add x` often share a log.
    subjects = [one.subject for one in titles if one.shape == shape and one.subject]
    starts = (re.sub(f"^{LEADING_TICKET} +", "", one)[:1] for one in subjects)
    initials = [letter for letter in starts if letter.lower() != letter.upper()]
    stops = [one[-1] for one in subjects if one[-1] in ".。"]
    return Habits(
        has_ticket=has_ticket,
        emojis=_commonest(emojis) if len(emojis) * 2 > len(titles) else (),
        prefixes=_commonest([one.prefix for one in prefixed]),
        shape=shape,
        names_types=_most([one.type.lower() in TYPES for one in prefixed]),
        capitalises=_most([one.isupper() for one in initials]),
        stop=_commonest(stops)[0] if len(stops) * 2 > len(subjects) else "",
        usual_length=int(median(map(len, subjects or lines))),
        longest=max(map(len, lines)),
        has_bodies=sum("\n" in message for message in messages) * 10 > len(messages),
    )


def _most(answers: Sequence[bool]) -> bool:
    return sum(answers) * 2 > len(answers)


def _commonest(values: Sequence[str]) -> tuple[str, ...]:
    return tuple(value for value, _ in Counter(values).most_common())
