"""What mirrors are called, and finding repositories by name where a guess would do harm."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from subagents.errors import UsageError
from subagents.git.repository import Repository
from subagents.mirrors.address import Address
from subagents.text import shorten

R = TypeVar("R", bound=Repository)

MAX_NAME_LENGTH = 100


def choose_name(address: Address, wanted: str | None, taken: Iterable[str]) -> str:
    wanted = wanted and wanted.strip()
    if wanted and (len(wanted) > MAX_NAME_LENGTH or not wanted.isprintable() or wanted[0] in "~-#"):
        raise UsageError(
            f"A name has at most {MAX_NAME_LENGTH} printable characters, and no ~, - or # first."
        )
    folded = {name.casefold() for name in taken}
    names = (wanted,) if wanted else (*address.names, f"{address.names[0]}-mirror")
    for name in names:
        if name.casefold() not in folded:
            return name
    raise UsageError(f"There is already a repository called {names[0]}. Give this one a name.")


def find_named(repositories: Sequence[R], typed: str, kind: str = "repository") -> list[R]:
    """Those with exactly these names, in any letter case and separated by commas or spaces."""
    by_name = {one.name.casefold(): one for one in repositories}
    by_name |= {one.name: one for one in repositories}

    def find(name: str) -> R | None:
        name = name.strip().strip("\"'`")
        return by_name.get(name) or by_name.get(name.casefold())

    if whole := find(typed):
        return [whole]
    found: list[R] = []
    for name in typed.replace(",", " ").split() or [""]:
        if (repository := find(name)) is None:
            there = shorten(", ".join(one.name for one in repositories), 300)
            advice = f"Name one of: {there}." if there else "There are none."
            raise UsageError(f"No {kind} is called “{shorten(name, 100)}”. {advice}")
        found.append(repository)
    return list(dict.fromkeys(found))
