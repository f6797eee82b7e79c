"""What is known of shell commands: which only read, which destroy work, and which run others."""

import re
from collections.abc import Iterator, Sequence

Words = tuple[str, ...]

# No option makes one of these write or start a program.
_HARMLESS = {"cat", "cd", "cut", "echo", "grep", "head", "ls", "nl", "pwd", "tail", "tr", "wc"}
# These commands are meant for reading, but some option makes each of them do more.
_READERS = {
    "ag",
    "diff",
    "du",
    "fd",
    "file",
    "find",
    "jq",
    "less",
    "rg",
    "sort",
    "stat",
    "tree",
    "uniq",
    "sed -n",
    "git blame",
    "git cat-file",
    "git describe",
    "git diff",
    "git diff-tree",
    "git for-each-ref",
    "git grep",
    "git log",
    "git ls-files",
    "git ls-tree",
    "git merge-base",
    "git rev-list",
    "git rev-parse",
    "git shortlog",
    "git show",
    "git show-ref",
    "git status",
    "git stash list",
    "git stash show",
    "git branch --list",
    "git tag --list",
    "git reflog show",
}
# Any word that is not among these may be such an option, or a glob that expands to one.
_PLAIN_GIT_WORD = re.compile(
    r"\w[\w./~^:@-]*|\.|--|-\d+|-[bnps]+"
    r"|--(?:cached|staged|short|porcelain|oneline|stat|name-only|name-status)"
)
_GIT_OPTIONS_WITH_VALUE = {"-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"}

_DISK_TOOLS = re.compile(r"mkfs.*|shred|wipefs|fdisk|parted")
_HOST_TOOLS = {"sudo", "doas", "su", "shutdown", "reboot", "halt", "poweroff"}

# These programs run another command. Each has its options that take the next word as a value.
_WRAPPERS = {
    "builtin": "",
    "busybox": "",
    "command": "",
    "coproc": "",
    "nohup": "",
    "setsid": "",
    "doas": "-u -C",
    "env": "-u -C -a --unset --chdir --argv0",
    "exec": "-a",
    "flock": "-w -E --wait --timeout --conflict-exit-code",
    "ionice": "-c -n --class --classdata",
    "nice": "-n --adjustment",
    "stdbuf": "-i -o -e --input --output --error",
    "sudo": "-u -g -h -p -C -D -R -T -U --user --group --host --prompt --chdir",
    "time": "-f -o --format --output",
    "timeout": "-k -s --kill-after --signal",
    "watch": "-n -q --interval --equexit",
    "xargs": "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars",
}
# These wrappers take a duration or a file before the command.
_WITH_OPERAND = ("timeout", "flock")
_FIND_EXEC_OPTIONS = ("-exec", "-execdir", "-ok", "-okdir")


def is_reader(words: Sequence[str]) -> bool:
    """Tell whether a command is meant for reading, although an option might make it write."""
    words = without_folder(words)
    if words[0] in _HARMLESS:
        return True
    # An entry of `_READERS` has up to three words, as in `git stash list`.
    return any(" ".join(words[:length]) in _READERS for length in (1, 2, 3))


def surely_reads(words: Sequence[str]) -> bool:
    """Tell whether a reading command can be trusted not to write, even to writable files."""
    name, *rest = without_folder(words)
    return name in _HARMLESS or (name == "git" and all(map(_PLAIN_GIT_WORD.fullmatch, rest)))


def without_folder(words: Sequence[str]) -> Sequence[str]:
    """Turn `git -C api diff` into `git diff`, which is the same command after a `cd`."""
    has_folder = len(words) > 3 and words[0] == "git" and words[1] == "-C"
    # A glob in the folder's place could expand to further options.
    if has_folder and not re.search(r"[*?[]", words[2]):
        return ("git", *words[3:])
    return words


def from_subcommand(arguments: Sequence[str]) -> Sequence[str]:
    """Return git's arguments from its subcommand on, or one empty word if it has none."""
    index = 0
    while index < len(arguments) and arguments[index].startswith("-"):
        index += 2 if arguments[index] in _GIT_OPTIONS_WITH_VALUE else 1
    return arguments[index:] or [""]


def danger_in(words: Sequence[str]) -> str | None:
    """Describe how a command destroys work, or return None if it does not.

    The standard profile refuses such commands without asking. The description completes the
    sentence "The standard profile never allows …".
    """
    name = words[0].rpartition("/")[2]
    arguments = words[1:]
    if name == "git":
        return _git_danger(arguments)
    if name == "rm" and _has_option(arguments, "rR", "--recursive"):
        return "deleting folders recursively"
    if name == "find" and re.search(r" -delete\b| -(?:exec|ok)\w* \S*\brm\b", " ".join(words)):
        return "deleting whatever find matches"
    writes_to_device = name == "dd" and "of=/dev/" in " ".join(arguments)
    if _DISK_TOOLS.fullmatch(name) or writes_to_device:
        return "overwriting disks or shredding files"
    return name if name in _HOST_TOOLS else None


def _git_danger(arguments: Sequence[str]) -> str | None:
    """Describe how git destroys work when it is run with `arguments`, if it does."""
    subcommand, *rest = from_subcommand(arguments)
    if subcommand == "push":
        return _push_danger(rest)
    if _discards_work(subcommand, rest):
        return "discarding uncommitted work"
    if _erases_history(subcommand, rest):
        return "erasing history"
    return None


def _push_danger(arguments: list[str]) -> str | None:
    """Describe how `git push` destroys work, by an option or by a `+ref` or `:ref` argument."""
    forces = _has_option(arguments, "f", "--force", "--force-with-lease", "--mirror")
    if forces or any(word.startswith("+") for word in arguments):
        return "a force-push"
    deletes = _has_option(arguments, "d", "--delete", "--prune")
    if deletes or any(word.startswith(":") for word in arguments):
        return "deleting a remote branch"
    return None


def _discards_work(subcommand: str, arguments: list[str]) -> bool:
    """Tell whether a git subcommand throws away uncommitted or stashed changes."""
    match subcommand:
        case "reset":
            return _has_option(arguments, "", "--hard")
        case "clean":
            return not _has_option(arguments, "n", "--dry-run")
        case "checkout":
            return _has_option(arguments, "f", "--force") or "." in arguments
        case "switch":
            return _has_option(arguments, "f", "--force", "--discard-changes")
        case "restore":
            unstages = _has_option(arguments, "S", "--staged")
            changes_files = _has_option(arguments, "W", "--worktree") or not unstages
            return "." in arguments and changes_files
        case "stash":
            return arguments[:1] in (["drop"], ["clear"])
    return False


def _erases_history(subcommand: str, arguments: list[str]) -> bool:
    """Tell whether a git subcommand deletes or rewrites refs so that commits may be lost."""
    match subcommand:
        case "branch":
            deletes = _has_option(arguments, "d", "--delete")
            forces = _has_option(arguments, "f", "--force")
            return _has_option(arguments, "D") or (deletes and forces)
        case "update-ref":
            return _has_option(arguments, "d")
        case "reflog":
            return arguments[:1] in (["expire"], ["delete"])
    return subcommand in ("filter-branch", "filter-repo")


def _has_option(arguments: Sequence[str], letters: str, *names: str) -> bool:
    """Tell whether `arguments` have one of the short options `letters` or long options `names`.

    A letter also counts in a group such as `-rf`, and a name also counts when it is cut short, as
    in `--rec`, since git and rm allow both.
    """
    for word in arguments:
        if word == "--":
            break
        if word.startswith("--"):
            if any(name.startswith(word.partition("=")[0]) for name in names):
                return True
        elif word.startswith("-") and set(word) & set(letters):
            return True
    return False


def unwrap(words: Words) -> Iterator[Words]:
    """Yield a command, and each command that it runs through wrappers like `sudo` or `xargs`."""
    pending = [words]
    while pending:
        command = pending.pop()
        yield command
        program = command[0].rpartition("/")[2]
        pending += filter(None, _wrapped_commands(program, command[1:]))


def _wrapped_commands(program: str, arguments: Words) -> list[Words]:
    """Return the commands among `arguments` that `program` would run."""
    if program == "find":
        return [
            _until_end_of_exec(arguments[index + 1 :])
            for index, word in enumerate(arguments)
            if word in _FIND_EXEC_OPTIONS
        ]
    only_looks_up = program == "command" and arguments[:1] in (("-v",), ("-V",))
    if program not in _WRAPPERS or only_looks_up:
        return []
    expects_operand = program in _WITH_OPERAND
    index = 0
    while index < len(arguments):
        word = arguments[index]
        if word.startswith("-"):
            if _takes_value(word, _WRAPPERS[program].split()):
                index += 1
        elif expects_operand:
            expects_operand = False
        elif not re.match(r"\w+=", word):  # A word like `NAME=value` only sets a variable.
            command = arguments[index:]
            # `watch`, `flock -c` and `env -S` take a whole script as one word.
            return [("eval", *command) if " " in word else command]
        index += 1
    return []


def _takes_value(option: str, options_with_value: Sequence[str]) -> bool:
    """Tell whether the word after `option` is that option's value."""
    if option.startswith("--"):
        return len(option) > 2 and any(known.startswith(option) for known in options_with_value)
    for index, letter in enumerate(option):
        if f"-{letter}" in options_with_value:
            # In `-n5` the value is the rest of the word. Only a last letter takes the next word.
            return index == len(option) - 1
    return False


def _until_end_of_exec(words: Words) -> Words:
    """Return the words before the `;` or `+` that ends a command of `find -exec`."""
    for index, word in enumerate(words):
        if word in (";", "+"):
            return words[:index]
    return words
