"""Which repositories a caller may see."""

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
        """Equal for callers who see the same, so that it can be part of a cache key."""
        places = (f"{repository.name}\0{repository.path}" for repository in self.repositories)
        return "\0".join((str(self.whole_workspace), *places))

    def with_key(self, key: str) -> Repository | None:
        """The repository that something stored is about, if it is in sight."""
        return next((one for one in self.repositories if one.key == key), None)
