"""A team's remote, and Gofer's mirror of it."""

import time

from subagents.mirrors.address import parse_address
from subagents.mirrors.catalog import add_mirror
from subagents.mirrors.fetching import Fetcher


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
    return await add_mirror(engine, address, **options)


async def fetched(mirror):
    await mirror.engine.service(Fetcher).fetch([mirror])
    return mirror.latest()
