"""The ticket in a branch's name, and where a repository's history puts tickets."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

TicketPlace = Literal["scope", "start", "end", "footer"]

_NOT_A_PROJECT = r"(?!(?:UTF|SHA|ISO|RFC|CVE|CWE|PEP|AES|GPT|HTTP|TLS|BSD|GPL|GHSA)-)"
_KEY = rf"\b{_NOT_A_PROJECT}[A-Z][A-Z0-9]{{1,9}}-\d+"
_ID = rf"(?P<id>{_KEY}|#\d+)"
LEADING_TICKET = rf"[\[(]?(?:{_KEY}|#\d+)[\])]?(?::| -)?"
_TYPE = r"(?:[\w/.-]+(?:\([^)]*\))?!?:|\[[^\]\d]+\]) "
_PLACES: dict[TicketPlace, re.Pattern[str]] = {
    "scope": re.compile(rf"\A\w+\((?P<form>{_ID})\)"),
    "start": re.compile(rf"\A(?:{_TYPE})?(?P<form>[\[(]?{_ID}[\])]?(?::| -)?) "),
    # `(#123)` at the end is the number of a pull request, which the forge adds.
    "end": re.compile(rf"\A.* (?P<form>(?!\(#)[\[(]?{_ID}[\])]?)(?: \(#\d+\))?$", re.MULTILINE),
    "footer": re.compile(rf"\n(?P<form>(?:[A-Za-z-]+:? )?{_ID})\.?$", re.MULTILINE),
}
# The share of recent commits that makes it a habit.
_HABIT = 0.25


@dataclass(frozen=True)
class Ticket:
    id: str
    place: TicketPlace
    # As it is written there: `[PAY-12]`, `Refs: #12`.
    text: str


def find_ticket(branch: str | None, history: Sequence[str], *, required: bool) -> Ticket | None:
    """The branch's ticket, if the history cites tickets or the settings require one."""
    if not re.search(r"\d", branch or ""):
        return None
    habits: Counter[tuple[TicketPlace, str, bool]] = Counter()
    projects = set()
    for message in history:
        for place, pattern in _PLACES.items():
            found = pattern.search(message)
            if found:
                habits[place, found["form"].replace(found["id"], "{}"), "#" in found["id"]] += 1
                projects.add(found["id"].partition("-")[0])
                break
    if habits and habits.total() >= _HABIT * len(history):
        place, form, is_number = habits.most_common(1)[0][0]
        id = _number(branch or "") if is_number else _key(branch or "", projects)
    elif required:
        place = "footer"
        form = "Refs: {}"
        id = _key(branch or "", set()) or _number(branch or "")
    else:
        return None
    return Ticket(id, place, form.format(id)) if id else None


def _key(branch: str, projects: set[str]) -> str | None:
    """`pay-12` counts only for a project that history knows: `node-20` is no ticket."""
    for key in map(str, re.findall(_KEY, branch.upper().replace("_", "/"))):
        if key in branch or key.partition("-")[0] in projects:
            return key
    return None


def _number(branch: str) -> str | None:
    found = re.search(r"(?:^|/)(?:issues?[-_]?|gh-|#)?(\d+)(?:$|[-_/](?!\d))", branch, re.I)
    return f"#{found[1]}" if found else None
