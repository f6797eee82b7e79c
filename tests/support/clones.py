"""A bare remote and the clones of the people who work on it."""

import os

from subagents.mirrors.bindings import bind
from subagents.settings import load_settings
from subagents.team.sharing.share import open_share
from tests.support.repos import Repo

LINES = "".join(f"line {number}\n" for number in range(1, 41))
FILES = {"app.py": LINES, "lib/one.py": LINES.upper(), "lib/two.py": LINES.title()}


def edited(text=LINES, **lines):
    """`text` with some lines replaced: `edited(at3="mine")`."""
    rows = text.splitlines()
    for place, row in lines.items():
        rows[int(place.removeprefix("at")) - 1] = row
    return "\n".join(rows) + "\n"


def branch_by_command(repo, name, command, files=None):
    """A branch whose one commit is what a git command did, such as `mv a b`, and `files`."""
    repo.git("checkout", "-q", "-b", name, "main")
    repo.git(*command.split())
    repo.commit(command, files)
    repo.git("checkout", "-q", "main")


class Origin(Repo):
    @classmethod
    def start(cls, folder, files=None, **options):
        seed = Repo.create(folder / "seed", files or FILES, **options)
        return cls(seed.clone(folder / "api.git", "--bare", "--template=").path)

    def laptop(self, name):
        clone = self.clone(self.path.with_name(name.lower()), "--template=")
        clone.git("config", "user.name", name)
        clone.git("config", "user.email", f"{name.lower()}@example.com")
        return clone

    def snapshots(self):
        return self.git("for-each-ref", "--format=%(refname)", "refs/gofer").split()

    def holds(self, text):
        """Whether any object here, reachable or not, has `text` in it."""
        return text in self.git("cat-file", "--batch-all-objects", "--batch")


async def share(laptop, **options):
    """What `gofer share --yes` does, for a test that has an event loop running."""
    async with open_share(load_settings(), laptop.path, **options) as sharing:
        await sharing.send(await sharing.prepare())


def stamps(folder):
    """Every file outside the object store, with the time that it was last written."""
    return {
        path: os.stat(path).st_mtime_ns
        for path in folder.rglob("*")
        if path.is_file() and "objects" not in path.parts and "sharedindex" not in path.name
    }


def posts(channel):
    """What the bot sent of its own accord."""
    return [one for one in channel.history() if one.interaction_metadata is None]


async def bind_channel(team, name):
    """Let the team's channel see only the checkout called `name`."""
    checkouts = (await team.bot.engine.workspace.contents()).checkouts
    chosen = [one for one in checkouts if one.name == name]
    await bind(team.bot.engine.database, str(team.guild.id), str(team.channel.id), chosen)
