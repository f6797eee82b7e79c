"""How a repository writes its commit messages, by its history and its commitlint settings."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from subagents.errands.git_commit_msg.commitlint import TYPES, LintRule, LintRules, read_rules
from subagents.errands.git_commit_msg.habits import (
    Habits,
    by_people,
    is_plainly_unconventional,
    learn_habits,
    title_of,
)
from subagents.errands.git_commit_msg.tickets import Ticket, find_ticket

CommitStyle = Literal["conventional", "history"]

HEADER = re.compile(r"(?P<type>[A-Za-z]+)(?:\((?P<scope>[^()\n]*)\))?!?: +(?P<subject>\S.*)")
_LEADING_TICKET = re.compile(r"^\W*(?:[A-Z\d]+-|#)\d+\W*")
_EXAMPLES = 8
_SCOPES = 15
# However terse the log, a first line may be as long as git itself advises.
_ALWAYS_ALLOWED = 50


@dataclass(frozen=True)
class Conventions:
    rules: LintRules
    types: tuple[str, ...]
    # Those that the settings allow, else the commonest in history.
    scopes: tuple[str, ...]
    # Recent first lines, for their tone and language.
    examples: tuple[str, ...]
    capitalises: bool
    ticket: Ticket | None
    # With these, the message follows them and not Conventional Commits.
    habits: Habits | None = None
    # Nobody chose a style, and the default one does not fit the log.
    suggests_history: bool = False

    @property
    def has_fixed_scopes(self) -> bool:
        rule = self.rules.get("scope-enum")
        return bool(rule.always and rule.words) if rule else self.rules.has_hidden_scopes


def learn_conventions(
    history: Sequence[str],
    config_files: Mapping[str, str],
    branch: str | None,
    style: CommitStyle | None = None,
) -> Conventions:
    """`history` is whole messages, the latest first."""
    rules = read_rules(config_files)
    if style == "history" and (habits := learn_habits(written := by_people(history))):
        return _following(habits, written, rules, branch)
    titles = [title_of(message) for message in history]
    headers = [found for title in titles if (found := HEADER.fullmatch(title))]
    own_types = Counter(header["type"] for header in headers if header["type"].islower())
    types = [*TYPES, *(name for name, uses in own_types.items() if uses > 2 and name not in TYPES)]
    scopes = Counter(header["scope"] for header in headers if header["scope"])
    usual_scopes = [name for name, _ in scopes.most_common() if not re.search(r"[-#]\d+$", name)]
    subjects = (_LEADING_TICKET.sub("", header["subject"]) for header in headers)
    capitals = sum(subject[:2].istitle() for subject in subjects)
    return Conventions(
        rules=rules,
        types=_allowed(rules, "type-enum", types) or TYPES,
        scopes=_allowed(rules, "scope-enum", usual_scopes[:_SCOPES]),
        examples=_varied(titles),
        capitalises=capitals * 2 > len(headers),
        ticket=find_ticket(branch, history, required=rules.forbids("references-empty")),
        suggests_history=not (style or rules.is_configured) and is_plainly_unconventional(history),
    )


def _following(
    habits: Habits, history: Sequence[str], rules: LintRules, branch: str | None
) -> Conventions:
    """Of commitlint's rules, those about types, scopes and the subject's form give way."""
    kept = {
        name: rule
        for name, rule in rules.by_name.items()
        if name.endswith("-length") or not name.startswith(("type-", "scope-", "subject-"))
    }
    longest = min(max(habits.longest, _ALWAYS_ALLOWED), rules.number("header-max-length") or 120)
    kept["header-max-length"] = LintRule(True, longest)
    kept["subject-full-stop"] = LintRule(bool(habits.stop), habits.stop)
    return Conventions(
        rules=replace(rules, by_name=kept, has_hidden_scopes=False),
        types=TYPES,
        scopes=() if habits.names_types else habits.prefixes[:_SCOPES],
        examples=_varied([title_of(message) for message in history]),
        capitalises=habits.capitalises,
        ticket=find_ticket(branch, history, required=rules.forbids("references-empty")),
        habits=habits,
    )


def _allowed(rules: LintRules, name: str, usual: Sequence[str]) -> tuple[str, ...]:
    rule = rules.get(name)
    if rule is None or not rule.words:
        return tuple(usual)
    return tuple(rule.words if rule.always else (one for one in usual if one not in rule.words))


def _varied(titles: Sequence[str]) -> tuple[str, ...]:
    """A run of dependency updates counts as one example."""
    by_opening: dict[tuple[str, ...], str] = {}
    for title in titles:
        by_opening.setdefault(tuple(title.split()[:3]), title)
    return tuple(by_opening.values())[:_EXAMPLES]
