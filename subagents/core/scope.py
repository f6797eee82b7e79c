"""The scope of a run: the repositories that its caller may see."""

from dataclasses import dataclass

from subagents.git.repository import Repository


@dataclass(frozen=True)
class Scope:
    """Everything that a run may read. What is not here does not exist for it."""

    repositories: tuple[Repository, ...]
    # Whether the workspace's files outside any repository may be read too.
    whole_workspace: bool = True
    # Workspace folders that could not be listed.
    unreadable: tuple[str, ...] = ()
    # What to tell someone who finds no repository here.
    empty_advice: str = ""

    @property
    def key(self) -> str:
        """Return a text that is equal for callers who see the same, for use in a cache key."""
        places = (f"{repository.name}\0{repository.path}" for repository in self.repositories)
        return "\0".join((str(self.whole_workspace), *places))

    def with_key(self, key: str) -> Repository | None:
        """Return the repository whose stored key is `key`, or None if it is not in this scope."""
        return next((repository for repository in self.repositories if repository.key == key), None)
