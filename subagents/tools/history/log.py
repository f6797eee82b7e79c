"""`git_log`: commits by path, author, date and changed text."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta

from subagents.base.concurrency import for_each
from subagents.base.errors import GitError, UsageError
from subagents.base.paths import is_under
from subagents.base.text import count, listed, one_line, shorten
from subagents.base.zones import find_zone
from subagents.engine import Context
from subagents.git.renames import WITH_NAMES, former_names, touched
from subagents.git.repository import LITERAL_PATHS, Repository
from subagents.mirrors.links import fold, links_for
from subagents.team.standup.times import parse_since
from subagents.tools.history.past import Past
from subagents.tools.tool import Tool

MOST_COMMITS = 50
_MOST_REPOSITORIES = 20
# Those that touch only guarded files are dropped afterwards, and must not use up the limit.
_MOST_SEARCHED = 300
_SHORT = {"max_length": 1000}
_DAYS_IN = {"month": 31, "year": 366}


@dataclass(frozen=True, kw_only=True)
class LogCall:
    repo: str = field(default="", metadata={"description": "Leave out for all."})
    path: str = field(default="", metadata=_SHORT)
    author: str = field(default="", metadata={"description": "A name, an email, or `me`."})
    since: str = field(default="", metadata={"description": "YYYY-MM-DD, monday or 3d."})
    until: str = ""
    text: str = field(default="", metadata=_SHORT | {"description": "Added or removed code."})
    rev: str = field(default="", metadata=_SHORT | {"description": "A branch, a..b, or `all`."})
    limit: int = field(default=20, metadata={"ge": 1})


@dataclass(frozen=True)
class _Match:
    past: Past
    sha: str
    time: int
    # Those that the path or the text was found in.
    files: list[str]


async def _log(context: Context, call: LogCall) -> str:
    if re.search(r"[\0\ud800-\udfff]", call.text):
        raise UsageError("`text` has a character that git cannot search for.")
    period = _period(context, call)
    limit = min(call.limit, MOST_COMMITS)
    repositories = context.scope.repositories
    failures = []

    async def search_one(repository: Repository) -> list[_Match]:
        try:
            past = await Past.of(context, repository, call.rev)
            return await _search(past, ".", call, period, limit + 1)
        except (GitError, UsageError) as error:
            failures.append(f"[{repository.name} was not read: {error}]")
            return []

    if call.repo.strip() or call.path.strip(" ./") or len(repositories) < 2:
        past, path = await Past.at(context, call.repo, call.path, call.rev)
        entries = await _search(past, path, call, period, limit + 1)
    elif len(repositories) > _MOST_REPOSITORIES:
        raise UsageError(f"There are {len(repositories)} repositories here. Name one as `repo`.")
    else:
        each = await for_each(repositories, search_one, context.settings.git_concurrency)
        if len(failures) == len(repositories):
            raise UsageError("\n".join(failures))
        entries = sorted((one for found in each for one in found), key=lambda one: -one.time)
    lines = await _lines(entries[:limit], with_repository=len(repositories) > 1)
    if entries[limit:]:
        lines.append(
            f"[There are more than these {count(limit, 'commit')}: narrow it by path, author, "
            "since, until or text]"
        )
    return "\n".join([*lines, *failures])


async def _lines(matches: list[_Match], *, with_repository: bool) -> list[str]:
    lines = {}
    for past in {one.past for one in matches}:
        own = {at: one for at, one in enumerate(matches) if one.past is past}
        commits = await past.describe([one.sha for one in own.values()])
        name = f"{past.source.name} " * with_repository
        for (at, one), commit in zip(own.items(), commits, strict=True):
            lines[at] = f"{name}{commit.heading}\n  {listed(one.files, 200)}".rstrip()
    return [lines[at] for at in sorted(lines)] or ["No commit matches."]


async def _search(
    past: Past, path: str, call: LogCall, period: list[str], most: int
) -> list[_Match]:
    if not (past.tip or call.rev.strip()):
        return []
    options = [*period, *await _revisions(past, call.rev)]
    if call.author.strip():
        authors = await _authors(past, call.author, options)
        if not authors:
            return []
        options += ["--fixed-strings", *(f"--author={one}" for one in authors)]
    paths = [] if path == "." else [path]
    if past.tip and path in past.names:
        paths += await former_names(past.repository, past.tip, paths) - past.names
    is_about_files = bool(paths or call.text)
    options += [*WITH_NAMES, f"-{_MOST_SEARCHED}"] if is_about_files else ["-z", f"-{most}"]
    options += [f"-S{call.text}"] if call.text else []
    command = ("log", "--format=%H 0%ct", "--no-follow", "--no-use-mailmap", *options, "--", *paths)
    try:
        output = await past.repository.git(*command, env=LITERAL_PATHS)
    except GitError as error:
        raise GitError(f"{error}. A path or a later `since` makes it less work.") from None
    matches = []
    for commit, files in touched(output.stdout).items():
        sha, time = commit.split()
        names = [past.name_of(both[-1]) for both in files if not any(map(past.is_barred, both))]
        if names or not is_about_files:
            matches.append(_Match(past, sha, int(time), names))
    if paths and not matches and not await _is_known(past, path):
        raise UsageError(f"No commit has {past.name_of(path)}. Check the path with glob.")
    return matches[:most]


async def _is_known(past: Past, path: str) -> bool:
    if any(is_under(name, path) for name in past.names):
        return True
    ever = await past.repository.git("rev-list", "-1", "--all", "--", path, env=LITERAL_PATHS)
    return bool(ever.stdout)


async def _revisions(past: Past, typed: str) -> list[str]:
    if typed.strip() in ("all", "--all"):
        return ["--branches", "--remotes", *filter(None, [past.tip])]
    ends = re.fullmatch(r"(.*?)\.{2,3}(.*)", typed)
    if ends:
        return [f"^{await past.commit(ends[1])}", await past.commit(ends[2])]
    return [await past.commit(typed)]


async def _authors(past: Past, typed: str, among: list[str]) -> list[str]:
    """As they signed. Matched here, since git knows neither links nor the case of `É`."""
    links = await links_for(past.context)
    caller = past.context.caller
    wanted = fold(typed)
    is_asker = wanted in ("me", "@me", "i", "myself")
    user = links.users.get(wanted) or links.holder_of(wanted)
    if is_asker or (not user and wanted.removeprefix("@") == fold(caller.name)):
        user = caller.user_id
    if is_asker and all(one[0] == "@" for one in links.identities_of(caller.user_id)):
        fix = "/link tells me" if caller.channel_id else "set git's user.email"
        raise UsageError(f"I don't know which commits are yours: {fix}. Or give a name.")
    group = "--group=format:%an <%ae>%x09%aN <%aE>"
    output = await past.repository.git("shortlog", "--summary", group, *among, "--")

    def fits(signature: str) -> bool:
        name, _, email = signature.removesuffix(">").rpartition(" <")
        is_linked = bool(user) and links.user_of(name, email) == user
        return is_linked or (not is_asker and wanted.removeprefix("@") in fold(signature))

    rows = (line.split("\t")[1:] for line in output.text.split("\n"))
    return [signatures[0] for signatures in rows if any(map(fits, signatures))]


def _period(context: Context, call: LogCall) -> list[str]:
    """Git takes any words for a date, and answers as if they meant now."""
    now = datetime.now(find_zone(context.settings.timezone))
    since = _moment(call.since, now) if call.since.strip() else None
    until = _moment(call.until, now, is_end=True) if call.until.strip() else None
    if since and since > min(now, until or now):
        raise UsageError(f"`since` is after {'`until`' if until else 'today'}. It is {now:%F}.")
    bounds = {"--since-as-filter": since, "--until": until}
    return [f"{name}={at.astimezone(UTC):%FT%T}Z" for name, at in bounds.items() if at]


def _moment(typed: str, now: datetime, *, is_end: bool = False) -> datetime:
    """A day that ends a period is part of it."""
    words = typed[:100].strip(" \"'`").lower()
    moment = None
    span = re.fullmatch(r"(?:last |an? |(\d\d?) ?)(month|year)s?(?: ago)?", words)
    with suppress(UsageError):
        moment = now if words == "now" else parse_since(words or "?", now)
    with suppress(ValueError):  # Unlike a stand-up, this may reach back more than a year.
        moment = datetime.fromisoformat(words.upper())
    if span:
        moment = now - timedelta(days=int(span[1] or 1) * _DAYS_IN[span[2]])
    # Git reads no other years.
    if moment is None or not date(1971, 1, 1) <= moment.date() < date(2099, 1, 1):
        shown = shorten(one_line(typed), 60)
        raise UsageError(f"I can't read “{shown}” as a date. Give YYYY-MM-DD, monday or 3d.")
    moment = moment if moment.tzinfo else moment.replace(tzinfo=now.tzinfo)
    is_day = ":" not in words and moment.time() == datetime.min.time()
    return moment + timedelta(days=1, seconds=-1) if is_end and is_day else moment


GIT_LOG = Tool(
    name="git_log",
    description="List commits, newest first, with their pull requests and links.",
    arguments=LogCall,
    function=_log,
    effect="reads",
)
