"""The `git_log` tool, which lists commits by path, author, date and changed text."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import partial

from subagents.base.concurrency import for_each
from subagents.base.errors import GitError, UsageError
from subagents.base.paths import is_under
from subagents.base.text import count, listed, one_line, shorten
from subagents.base.zones import find_zone
from subagents.engine import Context
from subagents.git.renames import NAME_STATUS_OPTIONS, former_names, parse_touched_files
from subagents.git.repository import LITERAL_PATHS, Repository
from subagents.mirrors.links import fold_identity, read_caller_links
from subagents.secrets.redaction import is_secret_file
from subagents.team.standup.times import parse_since
from subagents.tools.history.reader import HistoryReader
from subagents.tools.tool import Tool

MOST_COMMITS = 50
_MOST_REPOSITORIES = 20
# More commits are read than shown, because those that touch only guarded files are dropped.
_MOST_SEARCHED = 300
_SHORT = {"max_length": 1000}
_WORDS_FOR_THE_ASKER = ("me", "@me", "i", "myself")
_DAYS_IN = {"month": 31, "year": 366}
_LONGEST_TYPED_DATE = 100
# Git reads only the dates from the first of these up to, but not including, the second.
_EARLIEST_DATE = date(1971, 1, 1)
_END_OF_DATES = date(2099, 1, 1)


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
    """A commit that fits a `git_log` call."""

    history: HistoryReader
    sha: str
    time: int
    # The files in which the path or the text was found.
    files: list[str]


async def _log(context: Context, call: LogCall) -> str:
    """Run the `git_log` tool: list the newest matching commits of one repository, or of all."""
    if re.search(r"[\0\ud800-\udfff]", call.text):
        raise UsageError("`text` has a character that git cannot search for. Leave it out.")
    period = _period_options(context, call)
    limit = min(call.limit, MOST_COMMITS)
    has_several = len(context.scope.repositories) > 1
    failures: list[str] = []
    names_repo_or_path = bool(call.repo.strip() or call.path.strip(" ./"))
    # One commit more than the limit is read, to learn whether there are more.
    if names_repo_or_path or not has_several:
        history, path = await HistoryReader.for_call(context, call.repo, call.path, call.rev)
        matches = await _search(history, path, call, period, limit + 1)
    else:
        matches, failures = await _search_all_repositories(context, call, period, limit + 1)
    lines = await _describe_matches(matches[:limit], with_repository=has_several)
    if len(matches) > limit:
        lines.append(
            f"[There are more than these {count(limit, 'commit')}: narrow it by path, author, "
            "since, until or text]"
        )
    return "\n".join([*lines, *failures])


async def _search_all_repositories(
    context: Context, call: LogCall, period: list[str], most: int
) -> tuple[list[_Match], list[str]]:
    """Return up to `most` matches of each repository, newest first, and a note on each failure.

    `period` has the options of git for the dates. Raises UsageError if every repository fails.
    """
    repositories = context.scope.repositories
    if len(repositories) > _MOST_REPOSITORIES:
        raise UsageError(f"There are {len(repositories)} repositories here. Name one as `repo`.")
    failures = []

    async def search_one(repository: Repository) -> list[_Match]:
        try:
            history = await HistoryReader.of(context, repository, call.rev)
            return await _search(history, ".", call, period, most)
        except (GitError, UsageError) as error:
            failures.append(f"[{repository.name} was not read: {error}]")
            return []

    results = await for_each(repositories, search_one, context.settings.git_concurrency)
    if len(failures) == len(repositories):
        raise UsageError("\n".join(failures))
    matches = [match for result in results for match in result]
    return sorted(matches, key=lambda match: match.time, reverse=True), failures


async def _describe_matches(matches: list[_Match], *, with_repository: bool) -> list[str]:
    """Return the heading and the files of each match, in the same order."""
    if not matches:
        return ["No commit matches."]
    headings = {}
    # Each repository describes all its commits in one call of git.
    for history in {match.history for match in matches}:
        shas = [match.sha for match in matches if match.history is history]
        for sha, commit in zip(shas, await history.describe(shas), strict=True):
            headings[history, sha] = commit.heading
    lines = []
    for match in matches:
        prefix = f"{match.history.source.name} " if with_repository else ""
        heading = headings[match.history, match.sha]
        lines.append(f"{prefix}{heading}\n  {listed(match.files, 200)}".rstrip())
    return lines


async def _search(
    history: HistoryReader, path: str, call: LogCall, period: list[str], most: int
) -> list[_Match]:
    """Return up to `most` commits of one repository that fit the call, the newest first.

    `path` is within the repository, and `period` has the options of git for the dates.
    """
    if call.text and is_secret_file(path):
        raise UsageError(
            f"Earlier versions of {history.name_of(path)} may hold secrets, so they are not "
            "searched. Leave out `text`."
        )
    if not (history.tip or call.rev.strip()):  # HEAD is meant, and it has no commit yet.
        return []
    options = [*period, *await _revisions(history, call.rev)]
    if call.author.strip():
        signatures = await _matching_authors(history, call.author, options)
        if not signatures:
            return []
        options += ["--fixed-strings", *(f"--author={signature}" for signature in signatures)]
    paths = [] if path == "." else [path]
    if history.tip and path in history.names:
        # A file is followed through its renames, except to a name that another file has now.
        paths += await former_names(history.repository, history.tip, paths) - history.names
    is_about_files = bool(paths or call.text)
    if is_about_files:
        options += [*NAME_STATUS_OPTIONS, f"-{_MOST_SEARCHED}"]
    else:
        options += ["-z", f"-{most}"]
    if call.text:
        options.append(f"-S{call.text}")
    matches = await _read_log(history, options, paths, checked_path=path)
    if is_about_files:  # A commit that matches only in guarded files is not shown.
        matches = [match for match in matches if match.files]
    if paths and not matches and not await _is_known(history, path):
        raise UsageError(f"No commit has {history.name_of(path)}. Check the path with glob.")
    return matches[:most]


async def _read_log(
    history: HistoryReader, options: list[str], paths: list[str], checked_path: str
) -> list[_Match]:
    """Run `git log`, and return its commits with those of their files that the run may see.

    `checked_path` is the path that the call names, which is known not to be a secret file.
    """
    is_barred = partial(history.is_barred, harmless=[checked_path])
    # The 0 keeps the time a number even where git has no time to print for a commit.
    command = ("log", "--format=%H 0%ct", "--no-follow", "--no-use-mailmap", *options, "--", *paths)
    try:
        output = await history.repository.git(*command, env=LITERAL_PATHS)
    except GitError as error:
        raise GitError(f"{error}. A path or a later `since` makes it less work.") from None
    matches = []
    for commit, files in parse_touched_files(output.stdout).items():
        sha, time = commit.split()
        # A renamed file has its old and its new name, and is barred if either is.
        allowed = [names for names in files if not any(map(is_barred, names))]
        shown = [history.name_of(names[-1]) for names in allowed]
        matches.append(_Match(history, sha, int(time), shown))
    return matches


async def _is_known(history: HistoryReader, path: str) -> bool:
    """Return whether any commit of the repository has a file at or below `path`."""
    if any(is_under(name, path) for name in history.names):
        return True
    output = await history.repository.git("rev-list", "-1", "--all", "--", path, env=LITERAL_PATHS)
    return bool(output.stdout)


async def _revisions(history: HistoryReader, typed: str) -> list[str]:
    """Return the arguments of `git log` for a typed revision: a commit, a range, or `all`."""
    if typed.strip() in ("all", "--all"):
        return ["--branches", "--remotes", *filter(None, [history.tip])]
    ends = re.fullmatch(r"(.*?)\.{2,3}(.*)", typed)
    if ends:
        return [f"^{await history.resolve_commit(ends[1])}", await history.resolve_commit(ends[2])]
    return [await history.resolve_commit(typed)]


async def _matching_authors(history: HistoryReader, typed: str, selection: list[str]) -> list[str]:
    """Return the `Name <email>` signatures, in the selected commits, of the author who is meant.

    `typed` is a name, an email, an account or `me`. `selection` has the options of `git log` that
    select the commits. Gofer does the matching, since git neither knows which identities people
    have linked nor ignores the case of a letter such as `É`.
    """
    links = await read_caller_links(history.context)
    caller = history.context.caller
    wanted = fold_identity(typed)
    wanted_name = wanted.removeprefix("@")
    is_asker = wanted in _WORDS_FOR_THE_ASKER
    user = links.users.get(wanted) or links.user_of_account(wanted)
    is_askers_name = not user and wanted_name == fold_identity(caller.name)
    if is_asker or is_askers_name:
        user = caller.user_id
    # An identity that starts with @ is an account on a forge, which signs no commits.
    if is_asker and all(name.startswith("@") for name in links.identities_of(caller.user_id)):
        fix = "/link tells me" if caller.channel_id else "set git's user.email"
        raise UsageError(f"I don't know which commits are yours: {fix}. Or give a name.")

    def is_meant(signature: str) -> bool:
        name, _, email = signature.removesuffix(">").rpartition(" <")
        is_linked = bool(user) and links.user_of(name, email) == user
        return is_linked or (not is_asker and wanted_name in fold_identity(signature))

    # Each line has a count, the signature as it was written, and as `.mailmap` has it.
    group = "--group=format:%an <%ae>%x09%aN <%aE>"
    output = await history.repository.git("shortlog", "--summary", group, *selection, "--")
    matching = []
    for line in output.text.split("\n"):
        signatures = line.split("\t")[1:]
        if any(map(is_meant, signatures)):
            matching.append(signatures[0])
    return matching


def _period_options(context: Context, call: LogCall) -> list[str]:
    """Return the options of `git log` for the call's `since` and `until`.

    The dates are parsed here, because git accepts any words and takes them to mean now.
    """
    now = datetime.now(find_zone(context.settings.timezone))
    since = _parse_moment(call.since, now) if call.since.strip() else None
    until = _parse_moment(call.until, now, is_end=True) if call.until.strip() else None
    if since and since > min(now, until or now):
        bound = "`until`" if until else "today"
        raise UsageError(f"`since` is after {bound}. It is {now:%F}.")
    options = []
    if since:
        options.append(f"--since-as-filter={since.astimezone(UTC):%FT%T}Z")
    if until:
        options.append(f"--until={until.astimezone(UTC):%FT%T}Z")
    return options


def _parse_moment(typed: str, now: datetime, *, is_end: bool = False) -> datetime:
    """Return the moment that a model typed, or raise UsageError.

    With `is_end`, a day without a time means its last second, so that the period includes it.
    """
    words = typed[:_LONGEST_TYPED_DATE].strip(" \"'`").lower()
    moment = _read_date_words(words, now)
    if moment is None or not _EARLIEST_DATE <= moment.date() < _END_OF_DATES:
        shown = shorten(one_line(typed), 60)
        raise UsageError(f"I can't read “{shown}” as a date. Give YYYY-MM-DD, monday or 3d.")
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=now.tzinfo)
    is_whole_day = ":" not in words and moment.time() == datetime.min.time()
    if is_end and is_whole_day:
        return moment + timedelta(days=1, seconds=-1)
    return moment


def _read_date_words(words: str, now: datetime) -> datetime | None:
    """Return what "2 months ago", an ISO date, "now", "monday" or "3d" means, or None."""
    months_or_years = re.fullmatch(r"(?:last |an? |(\d\d?) ?)(month|year)s?(?: ago)?", words)
    if months_or_years:
        return now - timedelta(days=int(months_or_years[1] or 1) * _DAYS_IN[months_or_years[2]])
    # An ISO date is not left to `parse_since`, which is for stand-ups and goes back only a year.
    with suppress(ValueError):
        return datetime.fromisoformat(words.upper())
    if words == "now":
        return now
    if words:
        with suppress(UsageError):
            return parse_since(words, now)
    return None


GIT_LOG = Tool(
    name="git_log",
    description="List commits, newest first, with their pull requests and links.",
    arguments=LogCall,
    function=_log,
    effect="reads",
)
