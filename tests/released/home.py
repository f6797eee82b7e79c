"""A `GOFER_HOME`, its repositories and its Discord server: saved as text, and brought back."""

import json
import os
import re
import sqlite3
import time
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import patch

import discord
import simcord

from bot import create_bot
from tests.support.repos import Repo
from tests.support.team import Team

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/home.json"))

GUILD, ROLE, MEMBER, SPENDER, ADMIN, GENERAL, LOBBY = range(10**17 + 1, 10**17 + 8)
DATABASES = {"gofer.sql": "gofer.db", "workflows.sql": "gofer-workflows.db"}

_ROOT = "{{root}}"
# Long enough for every heartbeat to have run out, and too short for anything to be swept away.
_AGE = 600
_DAY = 86400
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)(?:([ T])(\d\d:\d\d:\d\d))?")
_EPOCH = re.compile(r"(?<![\w.])(\d{10})(\d{3})?(?!\w)")


def behind_a_fixed_address(model):
    """Settings for `model` with the same base URL in every run, since cache keys hash it.

    That name is never looked up: each request goes to the loopback server, as its proxy.
    """
    fixed = {"ANTHROPIC_BASE_URL": "http://model.invalid", "http_proxy": model.url, "no_proxy": ""}
    return model.settings("anthropic") | fixed


def save(root, release):
    """Write what is in `root`, which has `home`, `workspace` and `remotes`, to `release`."""

    def portable(text):
        # This kernel's boot id and the workspace's inode, as a reboot would leave them: unknown.
        text = re.sub(r"[0-9a-f-]{36}:\d+:\d+:", "another-boot:0:0:", text)
        # SQLite writes some numbers with an exponent, in which `Home` would not see a time.
        text = re.sub(r"(?<=[(,])\d\.\d+e[+-]\d\d(?=[,)])", lambda n: repr(float(n[0])), text)
        return text.replace(str(root), _ROOT)

    for name, database in DATABASES.items():
        with closing(sqlite3.connect(root / "home" / database)) as connection:
            dump = [" ".join(s.split()) if s[:6] == "CREATE" else s for s in connection.iterdump()]
        (release / name).write_text(portable("\n".join(dump) + "\n"))

    repositories, files = {}, [root / "home/gofer.toml", *root.glob("home/swept")]
    for path in (*root.glob("workspace/*"), *root.glob("remotes/*"), *root.glob("home/*/*.git")):
        repositories[str(path.relative_to(root))] = Repo(path).git("fast-export", "--all")
        if path.suffix == ".git":
            files += [path / "gofer.json", path / "config"]
        else:
            files += [path / name for name in Repo(path).git("ls-files", "--others").splitlines()]
    files += [*root.glob("home/executors/*"), *root.glob("home/processes/*")]
    write_json(
        release / "home.json",
        {
            "recorded_at": int(time.time()),
            "files": {str(f.relative_to(root)): portable(f.read_text()) for f in sorted(files)},
            "repositories": dict(sorted(repositories.items())),
        },
    )


def write_json(file, value):
    file.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n")


class Home:
    """A release's recording, unpacked in `root` as if Gofer had died there ten minutes ago.

    Commits keep their dates, and so their ids. The recorded `gofer.toml` keeps them recent.
    """

    def __init__(self, release, root):
        self.release, self.root = release, root
        recorded = json.loads((release / "home.json").read_text())
        self._recorded_at, self._now = recorded["recorded_at"], int(time.time())
        for name, stream in recorded["repositories"].items():
            is_bare = name.endswith(".git")
            repo = Repo.create(root / name, init=["--bare"] * is_bare, commit=False)
            repo.git("fast-import", "--quiet", stdin=f"{stream}\n".encode())
            if not is_bare:
                repo.git("reset", "--quiet", "--hard")
        for name, text in recorded["files"].items():
            (root / name).parent.mkdir(exist_ok=True)
            (root / name).write_text(self._here_and_now(text))
        os.utime(root / "home/swept", (0, 0))  # The next command deletes what is past its time.
        for name, database in DATABASES.items():
            with closing(sqlite3.connect(root / "home" / database)) as connection:
                connection.executescript(self._here_and_now((release / name).read_text()))
                connection.execute("PRAGMA journal_mode=WAL")

    def rows(self):
        """The rows of `gofer.db` as they are now, by table."""
        with closing(sqlite3.connect(self.root / "home/gofer.db")) as connection:
            connection.row_factory = sqlite3.Row
            tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            return {
                name: [dict(row) for row in connection.execute(f'SELECT * FROM "{name}"')]
                for (name,) in tables.fetchall()
            }

    @asynccontextmanager
    async def bot(self):
        """Today's bot, started in the recorded server, which still shows the release's messages."""
        said = json.loads((self.release / "discord.json").read_text())
        async with running_server(said) as server:
            yield server

    def _here_and_now(self, text):
        shift = self._now - _AGE - self._recorded_at

        def moment(found):
            then = datetime.fromisoformat(f"{found[1]}T{found[3] or '12:00:00'}Z")
            # Any other is by SimCord's clock, which starts at the same time in every run.
            if abs(then.timestamp() - self._recorded_at) > _DAY:
                return found[0]
            if not found[3]:  # A budget's day.
                return f"{datetime.fromtimestamp(self._now, UTC):%F}"
            return f"{then + timedelta(seconds=shift):%F{found[2]}%T}"

        def epoch(found):
            is_a_time = abs(int(found[1]) - self._recorded_at) < _DAY
            return f"{int(found[1]) + shift}{found[2] or ''}" if is_a_time else found[0]

        return _EPOCH.sub(epoch, _MOMENT.sub(moment, text)).replace(_ROOT, str(self.root))


@dataclass
class Server(Team):
    """`channel` is bound to the repositories. `lobby` sees none."""

    spender: object
    admin: object
    lobby: object
    # The ids of the messages that the recorder gave a name.
    named: dict

    @property
    def thread(self):
        return self.channel.threads[0]

    def message(self, name):
        everything = (*self.channel.history(), *self.thread.history())
        return next(one for one in everything if one.id == self.named[name])

    def said(self):
        """What `running_server` takes to show the named messages and the lobby's again."""
        ids = {*self.named.values(), *(one.id for one in self.lobby.history())}
        fields = ("id", "channel_id", "author_id", "content", "embeds", "components")
        messages = [
            {field: getattr(message, field) for field in fields if getattr(message, field)}
            for channel in self.env.backend.messages.values()
            for message in channel.values()
            if message.id in ids
        ]
        return {"thread": self.thread.id, "named": self.named, "messages": messages}


@asynccontextmanager
async def running_server(said=None):
    """The bot, in a server whose ids are the same in every run and that is there as it starts."""
    env = simcord.Env(create_bot(), settle_timeout=60)
    server = _furnish(env, said or {"named": {}})
    await env.start()
    try:
        # An id is made from the time, so neither run can repeat one of the other's.
        await env.advance_time(2 if said else 1)
        yield server
    finally:
        await env.shutdown()
        await env.bot.close()
    if env.errors:
        env.raise_errors()


def _furnish(env, said):
    backend = env.backend

    def pinned(id, make, *arguments, **options):
        with patch.object(backend, "snowflake", side_effect=[id]):
            return make(*arguments, **options)

    def join(id, name, role):
        return guild.add_member(pinned(id, env.create_user, name), roles=[role])

    guild = env.create_guild(id=GUILD)
    role = pinned(ROLE, guild.create_role, "Gofer")
    admins = guild.create_role("Admin", permissions=discord.Permissions(administrator=True))
    server = Server(
        env,
        guild,
        role,
        channel=pinned(GENERAL, guild.create_text_channel, "general"),
        lobby=pinned(LOBBY, guild.create_text_channel, "lobby"),
        member=join(MEMBER, "member", role),
        spender=join(SPENDER, "spender", role),
        admin=join(ADMIN, "admin", admins),
        named=said["named"],
    )
    if "thread" in said:
        backend.create_thread(GENERAL, "topic", MEMBER, message_id=said["thread"], broadcast=False)
    for message in said.get("messages", ()):
        pinned(message.pop("id"), backend.create_message, **message, broadcast=False)
    return server
