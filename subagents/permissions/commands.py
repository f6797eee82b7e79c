"""What is known of everyday commands: which of them read, and how git's words are laid out."""

import re
from collections.abc import Sequence

# No option makes one of these write or start a program.
_HARMLESS = {"cat", "cd", "cut", "echo", "grep", "head", "ls", "nl", "pwd", "tail", "tr", "wc"}
# These are there to read, but some option makes them do more.
_READERS = {
    *("ag", "diff", "du", "fd", "file", "find", "jq", "less", "rg", "sort", "stat", "tree", "uniq"),
    *("sed -n", "git blame", "git cat-file", "git describe", "git diff", "git diff-tree"),
    *("git for-each-ref", "git grep", "git log", "git ls-files", "git ls-tree", "git merge-base"),
    *("git rev-list", "git rev-parse", "git shortlog", "git show", "git show-ref", "git status"),
    *("git stash list", "git stash show", "git branch --list", "git tag --list", "git reflog show"),
}
# Any word that is not among these may be such an option, or a glob that expands to one.
_PLAIN_GIT_WORD = re.compile(
    r"\w[\w./~^:@-]*|\.|--|-\d+|-[bnps]+"
    r"|--(?:cached|staged|short|porcelain|oneline|stat|name-only|name-status)"
)
_GIT_OPTIONS_WITH_VALUE = {"-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"}


def is_reader(words: Sequence[str]) -> bool:
    words = without_folder(words)
    return words[0] in _HARMLESS or any(" ".join(words[:n]) in _READERS for n in (1, 2, 3))


def surely_reads(words: Sequence[str]) -> bool:
    """Whether a reader can be trusted where the files are writable."""
    name, *rest = without_folder(words)
    return name in _HARMLESS or (name == "git" and all(map(_PLAIN_GIT_WORD.fullmatch, rest)))


def without_folder(words: Sequence[str]) -> Sequence[str]:
    """`git -C api diff` is `git diff` after a `cd`."""
    has_folder = len(words) > 3 and (words[0], words[1]) == ("git", "-C")
    return ("git", *words[3:]) if has_folder and not re.search(r"[*?[]", words[2]) else words


def from_subcommand(arguments: Sequence[str]) -> Sequence[str]:
    """Git's arguments without the options that come before its subcommand."""
    at = 0
    while at < len(arguments) and arguments[at].startswith("-"):
        at += 2 if arguments[at] in _GIT_OPTIONS_WITH_VALUE else 1
    return arguments[at:] or [""]
