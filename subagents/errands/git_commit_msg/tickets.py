"""Finds the ticket in a branch's name, and where a repository's history puts tickets."""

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
# Citing tickets is a habit if this share of recent commits do it.
_HABIT_SHARE = 0.25


@dataclass(frozen=True)
class Ticket:
    """The ticket that a message should cite, and where in the message it goes."""

    id: str
    place: TicketPlace
    # The ticket as it is written there, such as `[PAY-12]` or `Refs: #12`.
    text: str


def find_ticket(branch: str | None, history: Sequence[str], *, required: bool) -> Ticket | None:
    """Return the ticket in the branch's name, in the form in which `history` cites tickets.

    Return None if the branch names none, or if citing one is neither a habit nor `required`.
    """
    if not branch or not re.search(r"\d", branch):
        return None
    # Each way to cite a ticket is its place, its form, and whether it is a number such as `#12`.
    habits: Counter[tuple[TicketPlace, str, bool]] = Counter()
    projects = set()
    for message in history:
        for place, pattern in _PLACES.items():
            match = pattern.search(message)
            if match:
                form = match["form"].replace(match["id"], "{}")
                habits[place, form, "#" in match["id"]] += 1
                projects.add(match["id"].partition("-")[0])
                break
    cites_tickets = habits and habits.total() >= _HABIT_SHARE * len(history)
    if cites_tickets:
        place, form, is_number = habits.most_common(1)[0][0]
        ticket_id = _number_in_branch(branch) if is_number else _key_in_branch(branch, projects)
    elif required:
        place = "footer"
        form = "Refs: {}"
        ticket_id = _key_in_branch(branch, set()) or _number_in_branch(branch)
    else:
        return None
    return Ticket(ticket_id, place, form.format(ticket_id)) if ticket_id else None


def _key_in_branch(branch: str, projects: set[str]) -> str | None:
    """Return a key such as `PAY-12` from a branch's name.

    In lower case it counts only for one of the known `projects`, since `node-20` is no ticket.
    """
    # An underscore would hide the start of a key from the pattern's `\b`, as in `fix_PAY-12`.
    for key in map(str, re.findall(_KEY, branch.upper().replace("_", "/"))):
        if key in branch or key.partition("-")[0] in projects:
            return key
    return None


def _number_in_branch(branch: str) -> str | None:
    """Return an issue's number from a branch's name: `#12` for `fix/issue-12-refunds`."""
    match = re.search(r"(?:^|/)(?:issues?[-_]?|gh-|#)?(\d+)(?:$|[-_/](?!\d))", branch, re.I)
    return f"#{match[1]}" if match else None
