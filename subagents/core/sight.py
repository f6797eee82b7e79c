"""What a run could see, as it is stored with its result.

A stored result is shown only where everything that its run could see is still visible.
"""

from subagents.core.scope import Scope
from subagents.git.checkout import Checkout

_WHOLE_WORKSPACE = "*"


def sight_of(scope: Scope) -> list[str]:
    """Return the keys of all that `scope` can see, to be stored with a run's result.

    The whole workspace is a single entry, since its checkouts come and go.
    """
    return sorted(_visible_keys(scope, with_checkouts=not scope.whole_workspace))


def may_see(scope: Scope, sight: list[str]) -> bool:
    """Return whether `scope` includes everything in a stored `sight`."""
    return _visible_keys(scope, with_checkouts=True).issuperset(sight)


def _visible_keys(scope: Scope, *, with_checkouts: bool) -> set[str]:
    keys = set()
    for repository in scope.repositories:
        if with_checkouts or not isinstance(repository, Checkout):
            keys.add(repository.key)
    if scope.whole_workspace:
        keys.add(_WHOLE_WORKSPACE)
    return keys
