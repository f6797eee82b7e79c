"""The results of trial merges by commit, kept on disk so that no process repeats them."""

import hashlib
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from subagents.base.stored_results import load_results, save_results
from subagents.git.repository import Repository


class MergeVerdict(NamedTuple):
    """What a trial merge of two lines has shown. It is stored as a list of these fields."""

    # The files that both sides touch, and those of them that git cannot merge.
    files: Sequence[str] = ()
    conflicts: Sequence[str] = ()
    # In a merge with the default branch, the files that it changes there.
    changed: Sequence[str] = ()
    # The files of which nothing is known.
    needs_driver: Sequence[str] = ()
    needs_submodule: Sequence[str] = ()

    @property
    def is_undecided(self) -> bool:
        """Whether the merge has no known conflict, but has files of which nothing is known."""
        return bool(self.needs_driver or self.needs_submodule) and not self.conflicts


# A file that no scan has written for this long is of a repository that is gone or idle.
_UNUSED_FILE_SECONDS = 7 * 86400
# Raise this number whenever the same commits can get another verdict, or a verdict's fields change.
VERDICT_FORMAT = 2
_FILE_NAME_LENGTH = 24
_SHORT_ID_LENGTH = 20


class MergeVerdicts:
    """The stored verdicts of one repository, by the commits that were merged.

    Only those that a scan has used are saved again, so the file never holds more than the live
    pairs.
    """

    def __init__(self, file: Path, rules: str) -> None:
        """Read the verdicts in `file`. There are none if it is damaged or has other `rules`."""
        self._file = file
        self._rules = f"{VERDICT_FORMAT}:{rules}"
        stored = load_results(file, self._rules)
        self._stored = {key: MergeVerdict(*fields) for key, fields in stored.items()}
        self._used: dict[str, MergeVerdict] = {}

    def get(self, *commits: str) -> MergeVerdict | None:
        """Return the verdict for these commits, if there is one, and mark it as used."""
        key = _verdict_key(commits)
        if key not in self._used and key in self._stored:
            self._used[key] = self._stored[key]
        return self._used.get(key)

    def put(self, verdict: MergeVerdict, *commits: str) -> None:
        """Keep a new verdict for these commits until `save` writes it."""
        self._used[_verdict_key(commits)] = verdict

    def save(self) -> None:
        """Replace the file with the verdicts that this scan has used. This blocks."""
        # A verdict that lacked a submodule's commits is not saved: they may be fetched later.
        lasting = {
            key: verdict for key, verdict in self._used.items() if not verdict.needs_submodule
        }
        if lasting != self._stored:
            save_results(self._file, self._rules, lasting)


def load_verdicts(repository: Repository, home: Path, rules: str) -> MergeVerdicts:
    """Return the repository's stored verdicts, if they were made under the same `rules`.

    A mirror's are kept in its own folder, so that they go when it does. Those of checkouts are in
    `home`, where this also deletes the files that have lain unused. This blocks.
    """
    if repository.results_folder:
        return MergeVerdicts(repository.results_folder / "gofer.radar", rules)
    folder = home / "radar"
    with suppress(OSError):
        home.mkdir(parents=True, exist_ok=True, mode=0o700)
        folder.mkdir(exist_ok=True, mode=0o700)
        for file in folder.iterdir():
            if time.time() - file.stat().st_mtime > _UNUSED_FILE_SECONDS:
                file.unlink()
    name = hashlib.sha256(bytes(repository.original.path)).hexdigest()[:_FILE_NAME_LENGTH]
    return MergeVerdicts(folder / name, rules)


def _verdict_key(commits: tuple[str, ...]) -> str:
    """Return the key of a stored verdict. The ids are shortened to keep the file small."""
    return " ".join(commit[:_SHORT_ID_LENGTH] for commit in commits)
