"""Learns how a repository writes commit messages, from its history and commitlint settings."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from subagents.base.concurrency import together
from subagents.errands.git_commit_msg.commitlint import (
    CONFIG_FILES,
    TYPES,
    LintRule,
    LintRules,
    read_rules,
)
from subagents.errands.git_commit_msg.habits import (
    Habits,
    is_plainly_unconventional,
    learn_habits,
    title_of,
    written_by_people,
)
from subagents.errands.git_commit_msg.tickets import Ticket, find_ticket
from subagents.inputs.diffs.source import DiffSource

CommitStyle = Literal["conventional", "history"]

HEADER = re.compile(r"(?P<type>[A-Za-z]+)(?:\((?P<scope>[^()\n]*)\))?!?: +(?P<subject>\S.*)")
_LEADING_TICKET = re.compile(r"^\W*(?:[A-Z\d]+-|#)\d+\W*")
_MOST_EXAMPLES = 8
_MOST_SCOPES = 15
# However terse the log, a first line may be as long as git itself advises.
_ALWAYS_ALLOWED_LENGTH = 50
# This limits a first line if commitlint's rule on its length is switched off.
_LONGEST_WITHOUT_RULE = 120
# A type that is not a standard one is allowed if the log has it more often than this.
_MOST_STRAY_USES = 2
# A shorter log is followed only on request, since its form may be chance.
_FEWEST_FOR_A_STYLE = 3

_RECENT_COMMITS = 50
_MOST_SQUASHED = 30
_MAX_LOG_BYTES = 300_000


@dataclass(frozen=True)
class Conventions:
    """All that a commit message must follow in one repository."""

    rules: LintRules
    types: tuple[str, ...]
    # The scopes that the settings allow, or else the commonest in history.
    scopes: tuple[str, ...]
    # Recent first lines, for their tone and language.
    examples: tuple[str, ...]
    capitalises: bool
    ticket: Ticket | None
    # If these are set, the message follows them and not Conventional Commits.
    habits: Habits | None = None
    # Nobody chose a style, and the default one does not fit the log.
    suggests_history: bool = False

    @property
    def has_fixed_scopes(self) -> bool:
        """Return whether the settings allow only certain scopes."""
        rule = self.rules.get("scope-enum")
        return bool(rule.always and rule.words) if rule else self.rules.has_hidden_scopes


def learn_conventions(
    history: Sequence[str],
    config_files: Mapping[str, str],
    branch: str | None,
    style: CommitStyle | None = None,
    *,
    prefers_history: bool = False,
) -> Conventions:
    """Return a repository's conventions for a commit on `branch`.

    `history` is whole messages, the latest first. `config_files` has commitlint's files by name.
    With the `style` "history", the log's own form is followed, unless that is Conventional Commits.
    `prefers_history` makes that the default, where there is no `style` and no commitlint setting.
    """
    rules = read_rules(config_files)
    has_no_set_style = not (style or rules.is_configured)
    human_history = written_by_people(history)
    has_own_style = has_no_set_style and len(human_history) >= _FEWEST_FOR_A_STYLE
    if style == "history" or (prefers_history and has_own_style):
        habits = learn_habits(human_history)
        if habits:
            return _conventions_from_habits(habits, human_history, rules, branch)
    titles = [title_of(message) for message in history]
    headers = [header for header in map(HEADER.fullmatch, titles) if header]
    type_counts = Counter(header["type"] for header in headers if header["type"].islower())
    extra_types = [
        name for name, uses in type_counts.items() if uses > _MOST_STRAY_USES and name not in TYPES
    ]
    types = [*TYPES, *extra_types]
    scope_counts = Counter(header["scope"] for header in headers if header["scope"])
    # A scope such as `PAY-12` or `#12` is a ticket, and not an area of the code.
    usual_scopes = [
        name for name, _ in scope_counts.most_common() if not re.search(r"[-#]\d+$", name)
    ]
    subjects = (_LEADING_TICKET.sub("", header["subject"]) for header in headers)
    capitalised_count = sum(subject[:2].istitle() for subject in subjects)
    return Conventions(
        rules=rules,
        types=_allowed_words(rules, "type-enum", types) or TYPES,
        scopes=_allowed_words(rules, "scope-enum", usual_scopes[:_MOST_SCOPES]),
        examples=_varied_examples(titles),
        capitalises=capitalised_count * 2 > len(headers),
        ticket=find_ticket(branch, history, required=rules.forbids("references-empty")),
        suggests_history=has_no_set_style and is_plainly_unconventional(history),
    )


def _conventions_from_habits(
    habits: Habits, history: Sequence[str], rules: LintRules, branch: str | None
) -> Conventions:
    """Return conventions that follow the log's own habits.

    commitlint's rules about types, scopes and the subject are dropped, except those on length.
    """
    kept_rules = {
        name: rule
        for name, rule in rules.by_name.items()
        if name.endswith("-length") or not name.startswith(("type-", "scope-", "subject-"))
    }
    longest = min(
        max(habits.longest, _ALWAYS_ALLOWED_LENGTH),
        rules.number("header-max-length") or _LONGEST_WITHOUT_RULE,
    )
    kept_rules["header-max-length"] = LintRule(always=True, value=longest)
    kept_rules["subject-full-stop"] = LintRule(always=bool(habits.stop), value=habits.stop)
    return Conventions(
        rules=replace(rules, by_name=kept_rules, has_hidden_scopes=False),
        types=TYPES,
        scopes=() if habits.names_types else habits.prefixes[:_MOST_SCOPES],
        examples=_varied_examples([title_of(message) for message in history]),
        capitalises=habits.capitalises,
        ticket=find_ticket(branch, history, required=rules.forbids("references-empty")),
        habits=habits,
    )


def _allowed_words(rules: LintRules, name: str, usual: Sequence[str]) -> tuple[str, ...]:
    """Return the types or scopes that the rule `name` allows, or `usual` if the rule is off."""
    rule = rules.get(name)
    if rule is None or not rule.words:
        return tuple(usual)
    if rule.always:
        return tuple(rule.words)
    return tuple(word for word in usual if word not in rule.words)


def _varied_examples(titles: Sequence[str]) -> tuple[str, ...]:
    """Return titles that begin differently, so that a run of dependency updates counts once."""
    by_opening: dict[tuple[str, ...], str] = {}
    for title in titles:
        by_opening.setdefault(tuple(title.split()[:3]), title)
    return tuple(by_opening.values())[:_MOST_EXAMPLES]


async def conventions_of(
    source: DiffSource, style: CommitStyle | None, *, prefers_history: bool = False
) -> Conventions:
    """Read the log before a diff and its commitlint settings, and return their conventions."""
    repository = source.repository
    changes = source.changes
    start = "HEAD"
    if changes:
        start = changes.base
    elif repository and repository.revision:
        start = repository.revision
    history, config_files = await together(
        _read_log(source, "%B", _RECENT_COMMITS, start), source.read_files(CONFIG_FILES)
    )
    branch = changes.branch if changes else None
    return learn_conventions(history, config_files, branch, style, prefers_history=prefers_history)


async def squashed_subjects(source: DiffSource) -> list[str]:
    """Return the first lines of the commits in a range, the latest first."""
    changes = source.changes
    if not (changes and changes.source == "range"):
        return []
    return await _read_log(source, "%s", _MOST_SQUASHED, f"{changes.base}..{changes.head}")


async def _read_log(source: DiffSource, log_format: str, most: int, revisions: str) -> list[str]:
    """Return the latest `most` commits that are no merges, each as `log_format` writes it."""
    if source.repository is None:
        return []
    output = await source.repository.git(
        "log",
        "-z",
        f"-{most}",
        f"--format={log_format}",
        "--no-merges",
        "--no-notes",
        revisions,
        "--",
        # Before the first commit, or from a tree, there is no history to follow.
        ok=(0, 128),
        limit=_MAX_LOG_BYTES,
    )
    messages = (message.replace("\r\n", "\n").strip() for message in output.text.split("\0"))
    return [message for message in messages if message]
