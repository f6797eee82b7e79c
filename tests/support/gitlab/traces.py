"""A job's log, laid out as GitLab's runner writes it."""

_CLEAR = "\x1b[0K"
_RESET = "\x1b[0;m"
_GREEN = "\x1b[32;1m"
_CYAN = "\x1b[36;1m"
_RED = "\x1b[31;1m"
_SECONDS = 1893492005
_TIME = "2030-01-01T10:00:05.123456Z"


def trace(log, status, has_timestamps=False):
    """Return the runner's output around `log`, which is what the job's script printed."""
    script = [f"{_GREEN}$ pytest{_RESET}", *log.splitlines()]
    text = f"{_CLEAR}Running with gitlab-runner 18.4.0 (0a1b2c3d){_RESET}\n"
    text += _section("prepare_executor", 'Preparing the "docker" executor', ["Pulling python:3"])
    text += _section("get_sources", "Getting source from Git repository", ["Fetching changes..."])
    text += _section("step_script", 'Executing "step_script" stage of the job script', script)
    if status in ("success", "failed"):
        text += _section("cleanup_file_variables", "Cleaning up project directory", [])
    if status == "success":
        text += f"{_GREEN}Job succeeded{_RESET}\n"
    if status == "failed":
        text += f"{_RED}ERROR: Job failed: exit code 1\n{_RESET}\n"
    return (_with_timestamps(text, script) if has_timestamps else text).encode()


def _section(name, heading, lines):
    """No newline follows a marker, so the end of one section shares a line with what is next."""
    start = f"section_start:{_SECONDS}:{name}\r{_CLEAR}{_CLEAR}{_CYAN}{heading}{_RESET}{_RESET}\n"
    body = "".join(f"{line}\n" for line in lines)
    return f"{start}{body}section_end:{_SECONDS + 4}:{name}\r{_CLEAR}"


def _with_timestamps(text, script):
    """Prefix each line with its time and stream. A `+` in place of the space continues a line."""
    rows = []
    for line in text.removesuffix("\n").split("\n"):
        stream = "01" if line in script else "00"
        parts = line.replace(f"\r{_CLEAR}", f"\r\n{_CLEAR}").split("\n")
        rows.append(f"{_TIME} {stream}O {parts[0]}\n")
        rows += [f"{_TIME} {stream}O+{part}\n" for part in parts[1:]]
    return "".join(rows)
