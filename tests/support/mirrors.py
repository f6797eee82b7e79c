"""A team's remote, and Gofer's mirror of it."""

import time

import discord
import pytest

from subagents.mirrors.address import parse_address
from tests.support.forge import Forge


@pytest.fixture
def forge(tmp_path, set_env):
    """The loopback GitHub, with Gofer pointed at it. List it before `team`."""
    with Forge(tmp_path / "forge") as started:
        set_env(**started.settings())
        yield started


def admin_of(team, guild=None):
    guild = guild or team.guild
    role = guild.create_role("Admin", permissions=discord.Permissions(administrator=True))
    return guild.add_member(team.env.create_user("admin"), roles=[role])


def closed_channel(team, name):
    """A channel that only the team can read."""
    overwrites = {
        team.guild.default_role: discord.PermissionOverwrite(view_channel=False),
        team.guild.me: discord.PermissionOverwrite(view_channel=True, create_public_threads=True),
        team.role: discord.PermissionOverwrite(view_channel=True),
    }
    return team.guild.create_text_channel(name, overwrites=overwrites)


def by(name="Test Author", days_ago=0.0):
    """The environment of a commit that `name` made some time ago."""
    when = f"{int(time.time() - days_ago * 86400)} +0000"
    email = f"{name.lower().replace(' ', '.')}@example.com"
    values = {"NAME": name, "EMAIL": email, "DATE": when}
    return {f"GIT_{who}_{key}": values[key] for who in ("AUTHOR", "COMMITTER") for key in values}


def branch(repo, name, *changes, start="main", env=None):
    """Make a branch with one commit for each dict of files, and go back to main."""
    repo.git("checkout", "-q", "-B", name, start)
    for files in changes:
        tip = repo.commit(f"Change {', '.join(files)}", files, env=env)
    repo.git("checkout", "-q", "main")
    return tip


async def mirror_of(engine, source, **options):
    """Mirror a Repo or a URL, as the operator would."""
    address = parse_address(str(getattr(source, "path", source)), engine.settings, is_operator=True)
    return await engine.mirrors.add(address, **options)


async def fetched(mirror):
    await mirror.fetch([mirror])
    return mirror.latest()


@pytest.fixture
def origin(make_repo):
    return make_repo("../api", {"app.py": "".join(f"line {n}\n" for n in range(30))})


@pytest.fixture
async def engine(new_context):
    return (await new_context()).engine


def bumps(repo, number=10, file="lock.json"):
    """Branches of a dependency bot, which all rewrite one file."""
    for one in range(number):
        branch(repo, f"dependabot/bump-{one}", {file: f"{one}\n"}, env=by("dependabot[bot]"))
