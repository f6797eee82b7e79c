"""Who may be shown a stored turn: only someone who sees everything that its author saw."""

from subagents.core.scope import Scope
from subagents.git.checkout import Checkout

_WORKSPACE = "*"


def sight_of(scope: Scope) -> list[str]:
    """What to store. With the whole workspace in sight, its checkouts may come and go."""
    return sorted(_seen(scope, with_checkouts=not scope.whole_workspace))


def may_see(scope: Scope, sight: list[str]) -> bool:
    return _seen(scope, with_checkouts=True).issuperset(sight)


def _seen(scope: Scope, *, with_checkouts: bool) -> set[str]:
    listed = (it for it in scope.repositories if with_checkouts or not isinstance(it, Checkout))
    return {*(one.key for one in listed), *([_WORKSPACE] if scope.whole_workspace else [])}
