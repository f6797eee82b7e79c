"""Saves a `GOFER_HOME` and its repositories as text, and brings them back."""

import base64
import json
import os
import re
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.released.server import running_server
from tests.support.github_api import Hosted
from tests.support.repos import Repo

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/home.json"))
WORKSHOPS = sorted(Path(__file__).parent.glob("*/workshop"))

DATABASES = {"gofer.sql": "gofer.db", "workflows.sql": "gofer-workflows.db"}
REPOSITORIES = ("workspace/*", "remotes/*", "forge/*/*", "home/mirrors/*.git")

# A recording has these in place of its folder, and of the loopback forge's host and port.
_ROOT = "{{root}}"
_FORGE = "{{forge}}"
# Long enough for every heartbeat to have run out, and too short for anything to be swept away.
_AGE_SECONDS = 600
_DAY_SECONDS = 86400
_DATE_AND_TIME = re.compile(r"(\d{4}-\d\d-\d\d)(?:([ T])(\d\d:\d\d:\d\d))?")
_EPOCH_TIME = re.compile(r"(?<![\w.])(\d{10})(\d{3})?(?!\w)")


def behind_a_fixed_address(model):
    """Return settings for `model` with the same base URL in every run, since cache keys hash it.

    That name is never looked up: each request goes to the loopback server, as its proxy.
    """
    fixed = {"ANTHROPIC_BASE_URL": "http://model.invalid", "http_proxy": model.url, "no_proxy": ""}
    return model.settings("anthropic") | fixed


def write_json(file, value):
    file.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def save(root, recording, forge=None):
    """Write the home and the repositories that are in `root` to the folder `recording`."""
    for name, database in DATABASES.items():
        dump = _dump(root / "home" / database)
        (recording / name).write_text(_portable(dump, root, forge))

    saved = {"repositories": {}, "folders": [], "files": {}, "binary_files": {}}
    repositories = sorted(path for pattern in REPOSITORIES for path in root.glob(pattern))
    repositories = [path for path in repositories if path.is_dir()]
    for path in repositories:
        name = str(path.relative_to(root))
        saved["repositories"][name] = Repo(path).git("fast-export", "--all")

    for path in _other_paths(root, repositories):
        name = str(path.relative_to(root))
        if path.is_dir():
            if not any(path.iterdir()):
                saved["folders"].append(name)
            continue
        content = path.read_bytes()
        try:
            saved["files"][name] = _portable(content.decode(), root, forge)
        except UnicodeDecodeError:
            assert bytes(root) not in content, f"{name} holds the recorder's folder."
            saved["binary_files"][name] = base64.b64encode(content).decode()
    write_json(recording / "home.json", {"recorded_at": int(time.time())} | saved)

    messages = recording / "discord.json"
    messages.write_text(_portable(messages.read_text(), root, forge))


def _dump(database):
    statements = []
    with closing(sqlite3.connect(database)) as connection:
        for statement in connection.iterdump():
            if statement.startswith("CREATE"):
                statement = " ".join(statement.split())
            statements.append(f"{statement}\n")
    return "".join(statements)


def _other_paths(root, repositories):
    """Return the files and folders that neither a database's dump nor a git export holds."""
    paths = []
    for path in (root / "home").rglob("*"):
        is_database = path.name.startswith(tuple(DATABASES.values()))
        is_in_a_mirror = any(path.is_relative_to(repository) for repository in repositories)
        if not is_database and not is_in_a_mirror:
            paths.append(path)
    for repository in repositories:
        if repository.suffix == ".git":
            names = ["gofer.json", "config"]
        else:
            names = Repo(repository).git("ls-files", "--others", "--modified").splitlines()
        paths += [repository / name for name in names]
    return sorted(paths)


def _portable(text, root, forge):
    """Return `text` without what belongs to the machine that records."""
    # This kernel's boot id and the workspace's inode, as a reboot would leave them: unknown.
    text = re.sub(r"[0-9a-f-]{36}:\d+:\d+:", "another-boot:0:0:", text)
    # SQLite writes some numbers with an exponent, in which `Home` would not see a time.
    text = re.sub(r"(?<=[(,])\d\.\d+e[+-]\d\d(?=[,)])", lambda found: repr(float(found[0])), text)
    if forge:
        text = text.replace(_host_of(forge), _FORGE)
    return text.replace(str(root), _ROOT)


def _host_of(forge):
    return forge.url.removeprefix("https://")


class Home:
    """A recording, unpacked in `root` as if Gofer had died there ten minutes ago.

    Commits keep their dates, and so their ids. The recorded `gofer.toml` keeps them recent.
    """

    def __init__(self, recording, root, forge=None):
        self.recording = recording
        self.root = root
        self.forge = forge
        saved = json.loads((recording / "home.json").read_text())
        self._recorded_at = saved["recorded_at"]
        self._now = int(time.time())
        for name, export in saved["repositories"].items():
            self._unpack_repository(name, export)
        for name in saved.get("folders", ()):
            (root / name).mkdir(parents=True, exist_ok=True)
        for name, text in saved["files"].items():
            self._write(name, self._here_and_now(text).encode())
        for name, encoded in saved.get("binary_files", {}).items():
            self._write(name, base64.b64decode(encoded))
        os.utime(root / "home/swept", (0, 0))  # The next command deletes what is past its time.
        for name, database in DATABASES.items():
            with closing(sqlite3.connect(root / "home" / database)) as connection:
                connection.executescript(self._here_and_now((recording / name).read_text()))
                connection.execute("PRAGMA journal_mode=WAL")

    def rows(self):
        """Return the rows of `gofer.db` as they are now, by table."""
        with closing(sqlite3.connect(self.root / "home/gofer.db")) as connection:
            connection.row_factory = sqlite3.Row
            tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            return {
                name: [dict(row) for row in connection.execute(f'SELECT * FROM "{name}"')]
                for (name,) in tables.fetchall()
            }

    def bot(self):
        """Start today's bot in the recorded server, which still shows the release's messages."""
        said = self._here((self.recording / "discord.json").read_text())
        return running_server(json.loads(said))

    def _unpack_repository(self, name, export):
        is_bare = name.endswith(".git")
        repo = Repo.create(self.root / name, init=["--bare"] if is_bare else [], commit=False)
        repo.git("fast-import", "--quiet", stdin=f"{export}\n".encode())
        if not is_bare:
            repo.git("reset", "--quiet", "--hard")
        if name.startswith("forge/"):
            full_name = name.removeprefix("forge/")
            url = f"{self.forge.url}/{full_name}"
            self.forge.api.repositories[full_name] = Hosted(full_name, repo, True, url)

    def _write(self, name, content):
        file = self.root / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        file.chmod(0o644)  # A checkpoint knows a file's mode, so the umask must not decide it.

    def _here(self, text):
        if self.forge:
            text = text.replace(_FORGE, _host_of(self.forge))
        return text.replace(_ROOT, str(self.root))

    def _here_and_now(self, text):
        text = _DATE_AND_TIME.sub(self._shifted_date, text)
        text = _EPOCH_TIME.sub(self._shifted_epoch_time, text)
        return self._here(text)

    @property
    def _shift_seconds(self):
        return self._now - _AGE_SECONDS - self._recorded_at

    def _shifted_date(self, found):
        day, separator, time_of_day = found.groups()
        then = datetime.fromisoformat(f"{day}T{time_of_day or '12:00:00'}Z")
        # Any other is by SimCord's clock, which starts at the same time in every run.
        if abs(then.timestamp() - self._recorded_at) > _DAY_SECONDS:
            return found[0]
        if not time_of_day:  # It is the day of a budget.
            return f"{datetime.fromtimestamp(self._now, UTC):%F}"
        return f"{then + timedelta(seconds=self._shift_seconds):%F{separator}%T}"

    def _shifted_epoch_time(self, found):
        seconds, milliseconds = found.groups()
        if abs(int(seconds) - self._recorded_at) >= _DAY_SECONDS:
            return found[0]  # It is some other number.
        return f"{int(seconds) + self._shift_seconds}{milliseconds or ''}"
