"""A name for a piece of work that stays the same when the work is tried again."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field

from subagents.checkouts.topic import new_branch_name


@dataclass
class RetryKey:
    """Gives every try at a piece of work the same branches, and so the same pull requests."""

    # The words that the branches are named after.
    words: str
    # What tells this work from all other work, such as a pipeline's run and task.
    identity: str
    # How many pull requests this try has opened or found, by the key of the repository.
    pull_requests: Counter[str] = field(default_factory=Counter)

    def next_branch(self, repository_key: str) -> str:
        """Return the branch for this work's next pull request in a repository."""
        position = self.pull_requests[repository_key]
        ending = hashlib.sha256(ascii((self.identity, position)).encode()).hexdigest()[:6]
        # A new branch's name has a random ending, which is replaced by one that every try shares.
        stem = new_branch_name(self.words).rpartition("-")[0]
        return f"{stem}-{ending}"
