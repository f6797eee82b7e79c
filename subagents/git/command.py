"""The one function that runs git, and the plain words for its failures."""

import os
import re
from collections.abc import Awaitable, Callable, Container, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from subagents.base.errors import GitError
from subagents.base.process import MAX_OUTPUT_BYTES, Consumer, ProcessOutput, run_process
from subagents.base.text import one_line, shorten
from subagents.git.silence import SilenceLimit

# Runs git in one repository, with the arguments and the options of `Repository.git`.
Git = Callable[..., Awaitable[ProcessOutput]]

_MISSING_GIT = "git is not installed or not on PATH; install git 2.39 or later"
_MAX_COMPLAINT_LENGTH = 200
_MAX_REMOTE_REASON_LENGTH = 400
_EXPLANATIONS = {
    r"dubious ownership": (
        "another user owns it (dubious ownership); change the owner, "
        "or add it to safe.directory in your global git config"
    ),
    r"git: (?:command )?not found": _MISSING_GIT,
    r"index file|bad index|bad signature|index uses": (
        "index unreadable; move .git/index away and run git reset"
    ),
    r"not a git repository": "its .git is damaged or points to a folder that is gone",
    r"promisor remote|lazy fetching": "this partial clone lacks objects; run git fetch --refetch",
    r"cannot read object": (
        "objects are missing; a partial clone gets them with git fetch --refetch --no-filter"
    ),
    r"could not read (?:Username|Password)": "it asks for a sign-in",
    r"Could not read from remote": "it did not answer, or refused the sign-in",
    r"bad object|corrupt|is empty|unable to (?:read|unpack)|[Cc]ould not read|bad tree": (
        "objects are missing or corrupt; run git fsck"
    ),
}
_REMOTE_MESSAGE = re.compile(r"(?m)^remote: +(?:error: |fatal: )?(.*\w.*?) *$")
_REJECTION = re.compile(r"(?m)\[remote rejected\][^(\n]*\((.*)\) *$")
_PROGRESS = re.compile(r"\d+% \(\d+/\d+\)|^Total \d+|^(?:\. )?Process(?:ing|ed) \d+ references")
_ABSOLUTE_PATH = re.compile(r"(?<=')/[^']*/(?=[^'/]*')|(?<![\w:/.~-])/(?:[^\s/]+/)+")


def as_names(paths: Iterable[str]) -> bytes:
    """Return the paths as git reads them with `-z --stdin`: each followed by a zero byte."""
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def as_lines(items: Iterable[str]) -> bytes:
    """Return the items as git reads them with `--stdin`: one on each line."""
    return "".join(f"{item}\n" for item in items).encode()


def literal_pathspecs(paths: Iterable[str]) -> list[str]:
    """Return pathspecs that match exactly these paths, whatever characters they hold."""
    return [f":(literal){path}" for path in paths]


def quoted_path(path: str | Path) -> bytes:
    """Return a path in git's C-style quotes, so that it fits on one line whatever it holds."""
    escaped = re.sub(rb'["\\\n\r]', lambda match: b"\\%03o" % ord(match[0]), os.fsencode(path))
    return b'"%s"' % escaped


async def run_git(
    arguments: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    program: str = "git",
    ok: Container[int] = (0,),
    stdin: bytes | None = None,
    limit: int | None = None,
    consume: Consumer | None = None,
    timeout_advice: str = "check the disk, or raise GOFER_GIT_TIMEOUT",
    silence: SilenceLimit | None = None,
) -> ProcessOutput:
    """Run git, or a script of git commands, and raise GitError unless it exits with one of `ok`.

    With a `limit`, longer output comes back cut and marked `truncated`. `timeout_advice` says what
    to do if the `timeout` runs out. A command that reaches a remote is given a `silence` limit.
    """
    try:
        output = await run_process(
            [program, *arguments],
            cwd=cwd,
            env={**env, **silence.variables()} if silence else env,
            timeout=timeout,
            stdin=stdin,
            limit=MAX_OUTPUT_BYTES if limit is None else limit,
            consume=consume,
            pass_fds=[silence.trace_writer] if silence else (),
            watch=silence.watch if silence else None,
            on_output=silence.note_output if silence else None,
        )
    except TimeoutError:
        raise GitError(f"git gave no answer in {timeout:g} s; {timeout_advice}") from None
    except ValueError:
        raise GitError("git cannot take a name with a zero byte in it") from None
    except OSError as error:
        if error.filename == program:
            raise GitError(_MISSING_GIT) from None
        raise GitError(f"cannot run git in its folder ({error.strerror})") from None
    if output.code not in ok:
        raise GitError(explain_failure(output.stderr, cwd))
    is_cut_unexpectedly = output.truncated and limit is None and consume is None
    if is_cut_unexpectedly:
        raise GitError(f"git printed over {MAX_OUTPUT_BYTES >> 20} MB; ask for less at once")
    return output


def explain_failure(stderr: str, folder: Path) -> str:
    """Return git's complaint as one line, with the fix if it is known, and no host path."""
    for pattern, explanation in _EXPLANATIONS.items():
        if re.search(pattern, stderr):
            return explanation
    lines = stderr.strip().splitlines() or ["git failed without saying why"]
    line = next((line for line in lines if line.startswith(("fatal:", "error:"))), lines[0])
    line = re.sub(r"^(?:fatal|error|warning): ", "", line).replace(f"{folder}/", "")
    return shorten(_ABSOLUTE_PATH.sub("…/", line), _MAX_COMPLAINT_LENGTH)


def remote_reason(printed: str) -> str:
    """Return, as one line, what the other end of a push said about refusing it."""
    remote_lines = _REMOTE_MESSAGE.findall(printed.replace("\r", "\n"))
    reasons = [line for line in remote_lines if not _PROGRESS.search(line)]
    if not reasons:
        reasons = _REJECTION.findall(printed)
    distinct = dict.fromkeys(reasons)
    return shorten(one_line(" ".join(distinct)), _MAX_REMOTE_REASON_LENGTH).rstrip(".")


@cache
def script(name: str) -> str:
    """Return the path of the shell script `name`.

    The `scripts` folder is inside the package in a wheel, and beside the package in a checkout.
    """
    package = Path(__file__).resolve().parent.parent
    shipped = package / "scripts" / name
    return str(shipped if shipped.exists() else package.parent / "scripts" / name)
