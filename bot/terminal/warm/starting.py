"""Whether the settings want the warm process for a command, and starting it."""

import fcntl
import os
import subprocess
import sys
from contextlib import suppress

from bot.terminal.warm.address import WorkingIn, process_fingerprint, start_variables, warm_folder
from bot.terminal.warm.client import HOOK_COMMAND, likely_folder, run_in, was_typed
from subagents.settings import Settings, load_settings

IDLE_SECONDS = 3600
_LOCALE = ("LANG", "LC_ALL", "LC_CTYPE")
# numpy's libraries would start threads as they load, and a process with threads cannot fork safely.
_NO_THREADS = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "VECLIB_MAXIMUM_THREADS": "1"}


def is_hook_warm(settings: Settings) -> bool:
    """Return whether the hook uses the warm process, as it does unless GOFER_WARM=false."""
    return settings.warm or "warm" not in settings.given


def wanted_folder(arguments: list[str], *, is_typed: bool) -> str | None:
    """Return the folder of the warm process that should run a command, or None if none should."""
    try:
        settings = load_settings()
    except Exception:
        return None  # The command meets the same error, and reports it.
    if arguments[:3] == HOOK_COMMAND:
        is_wanted = is_hook_warm(settings)
    else:
        is_wanted = settings.warm if "warm" in settings.given else is_typed
    return warm_folder(settings.home) if is_wanted else None


def run_elsewhere_or_start(arguments: list[str]) -> int | None:
    """Run a command that no process in the likely folder took, and return its exit code.

    If no warm process takes it, return None and start one for next time. Nobody waits for a new
    process, because it loads more than any one command does.
    """
    folder = wanted_folder(arguments, is_typed=was_typed())
    if folder is None:
        return None
    code = None if folder == likely_folder() else run_in(folder, arguments)
    if code is None:
        with suppress(Exception):
            _start_warm_process(folder)
    return code


def _start_warm_process(folder: str) -> None:
    """Start a warm process in `folder`. The process inherits its lock.

    Raises BlockingIOError if one with this fingerprint is running already.
    """
    os.makedirs(os.path.dirname(folder), mode=0o700, exist_ok=True)
    os.makedirs(folder, mode=0o700, exist_ok=True)
    fingerprint = process_fingerprint()
    with WorkingIn(folder), open(f"{fingerprint}.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        locale = {name: os.environ[name] for name in _LOCALE if name in os.environ}
        python = [sys.executable, "-P", "-X", f"utf8={sys.flags.utf8_mode}"]
        program = "from bot.terminal.app import stay_warm; stay_warm()"
        process = subprocess.Popen(
            [*python, "-c", program, fingerprint, str(lock.fileno()), str(IDLE_SECONDS)],
            env=start_variables() | locale | _NO_THREADS,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[lock.fileno()],
            start_new_session=True,
            umask=0o077,
        )
        # The warm process outlives this one. Marked as ended, it draws no warning from Popen.
        process.returncode = 0
        lock.truncate(0)
        lock.write(str(process.pid))
