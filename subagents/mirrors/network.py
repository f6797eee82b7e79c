"""The git commands that reach a remote, with credentials, progress and explained failures."""

import asyncio
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from subagents.base.errors import GitError
from subagents.base.process import Consumer
from subagents.base.proxies import describe_route
from subagents.forges.facts import ForgeError
from subagents.forges.hosts import forge_host_of
from subagents.forges.kind import ForgeHost
from subagents.forges.timeouts import is_hanging, note_answer, note_timeout
from subagents.git.command import explain_failure, remote_reason, run_git, script
from subagents.git.environment import git_environment
from subagents.git.silence import RemoteSilent, SilenceLimit
from subagents.mirrors.address import Address
from subagents.settings import Settings

# A progress callback takes git's own words, such as `Receiving objects 45%`.
OnProgress = Callable[[str], None]

NO_SUCH_REF = "the remote has no such ref"

_INHERITED = re.compile(r"SSH_AUTH_SOCK|GIT_SSH\w*|GIT_SSL_\w+|SSL_CERT_\w+|(?i:\w+_proxy)")
_CONFIG = {
    "protocol.allow": "never",
    # `user` allows what the operator typed or configured, but not a redirect to it.
    **{f"protocol.{name}.allow": "user" for name in ("ssh", "http", "git", "file")},
    "protocol.https.allow": "always",
    # Everything arrives as a pack, so that one folder tells the mirror's size.
    "fetch.unpackLimit": "1",
}
# Git asks a helper only for the host that it is scoped to, even after a redirect.
_TOKEN_HELPER = '!f() { echo username=x-access-token; echo "password=$GOFER_GIT_TOKEN"; }; f'
# The codes below zero are those of signals.
_ANY_EXIT_CODE = range(-64, 256)
# A failure is explained from this much of the end of git's output.
_COMPLAINT_BYTES = 4000
_PERCENTAGE = re.compile(rb"([A-Z][a-z]+ (?:objects|deltas)): +(\d+%)")
_SIGN_IN = r"Authentication failed|could not read (Username|Password)|error: 401"
_NOT_PUBLIC = (
    "it is private or does not exist, and is not among the repositories here; "
    "add it as a mirror, and bind it to this channel if the server has bindings"
)
_EXPLANATIONS = {
    r"couldn't find remote ref": NO_SUCH_REF,
    r"not our ref|unadvertised object": "the remote lacks that commit; push it there",
    r"\[404\]": "the remote lacks it; upload it with git lfs push",
    r"\[rejected\]": "someone pushed to it just now; try again",
    r"to create or update workflow": (
        "it changes a workflow; give the token the scope workflow, or let it write Workflows"
    ),
    r"SAML": (
        "the organisation requires SAML; in GitHub's settings, press Configure SSO beside the "
        "token or SSH key"
    ),
    r"verified signatures|must be signed|[Uu]nsigned commit|unverified commit": (
        "the forge takes only signed commits; set signing_key and commit_email, and add the key "
        "to that address's account (on Gitea, press Verify there too)"
    ),
    r"'refs/heads/gofer' exists|directory file conflict|refname conflict": (
        "the forge has a branch called gofer, beside which git can keep no gofer/… branch; "
        "rename or delete that branch"
    ),
    r"\[remote rejected\]": "the forge refused it; meet its rule, or have its admin allow this",
    r"Host key verification|HOST IDENTIFICATION": (
        "the host's SSH key is unknown or has changed; check it, and add it to known_hosts"
    ),
    r"Permission denied \(": "the host refused the SSH key; give the operator's key read access",
    r"(?im)^remote: .*\barchived": "the repository is archived; have its admin unarchive it",
    r"error: 403": "access is forbidden; give the token read access",
    r"[Rr]epository.* not found|error: 404": (
        "no such repository, or no access to it; check the name and what the token or key may read"
    ),
    r"not appear to be a git repository": "there is no git repository there; check the address",
    r"certificate": "its TLS certificate is not trusted; set GIT_SSL_CAINFO to your CA's file",
    r"resolve host|connect to|Connection (refused|timed|reset)|too slow|error: 5\d\d|proxy|SOCKS": (
        "the remote is unreachable; check the address and {way}"
    ),
    r"No space left": "the disk is full; free some space in GOFER_HOME",
}


async def run_remote(
    arguments: Sequence[str],
    address: Address,
    folder: Path,
    settings: Settings,
    progress: OnProgress | None = None,
    *,
    signed_in: bool = True,
) -> bytes:
    """Run a git command that reaches the remote, and return what it printed.

    Raise GitError, with the likely fix, if it fails, outlasts `mirror_timeout`, or is kept waiting
    in silence. Unless `signed_in`, git is given no credential.
    """
    printed = bytearray()

    def consume(piece: bytes) -> None:
        printed.extend(piece)
        if progress is None:
            return
        steps = _PERCENTAGE.findall(piece)
        if steps:
            progress(b" ".join(steps[-1]).decode())

    token = await _token_for(address, settings) if signed_in else None
    env = _remote_environment(address, settings, folder, token, signed_in=signed_in)
    exit_code = await _run_unless_silent(arguments, address, folder, settings, env, consume)
    if exit_code:
        complaint = printed[-_COMPLAINT_BYTES:].decode("utf-8", "replace")
        if not signed_in and re.search(_SIGN_IN, complaint):
            raise GitError(_NOT_PUBLIC)
        explanation = _explain_remote_failure(complaint, address, folder, settings, token)
        reason = remote_reason(complaint) if arguments[0] == "push" else ""
        if reason:
            explanation += f". It said: “{reason}”"
        raise GitError(explanation)
    return bytes(printed)


async def _run_unless_silent(
    arguments: Sequence[str],
    address: Address,
    folder: Path,
    settings: Settings,
    env: dict[str, str],
    consume: Consumer,
) -> int:
    """Run git and return its exit code. Raise RemoteSilent if the remote's host hangs."""
    host = _host_of(address, settings)
    if is_hanging(host):
        raise _not_answering(address)
    with SilenceLimit() as silence:
        try:
            output = await run_git(
                [script("git-transfer.sh"), *arguments],
                program="sh",
                cwd=folder,
                env=env,
                # The extra second lets a caller's limit of `mirror_timeout` run out first.
                timeout=settings.mirror_timeout + 1,
                timeout_advice="check the network, or raise GOFER_MIRROR_TIMEOUT",
                ok=_ANY_EXIT_CODE,
                consume=consume,
                silence=silence if address.remote else None,
            )
        except RemoteSilent:
            if arguments[0] != "push":
                note_timeout(host, "git")
            raise _not_answering(address) from None
    note_answer(host, "git")
    return output.code


def _host_of(address: Address, settings: Settings) -> str:
    """Return the name under which timeouts are recorded, which a forge's API shares."""
    site = forge_host_of(address.remote, settings)
    if site:
        return site.root
    return "/".join(address.remote.web.split("/")[:3]) if address.remote else address.url


def _not_answering(address: Address) -> RemoteSilent:
    return RemoteSilent(
        "the remote is not answering, and timed out; "
        f"try again in a minute, or check {_route_to(address)}"
    )


def _route_to(address: Address) -> str:
    """Name what to check when the remote cannot be reached: the network, or a proxy."""
    return describe_route(address.url) if address.url.startswith("http") else "the network"


async def is_private(address: Address, settings: Settings) -> bool:
    """Return True unless a stranger can read the repository, which only a web URL can show."""
    if not address.url.startswith("http"):
        return True
    try:
        await _list_head(address, settings, signed_in=False)
    except (GitError, TimeoutError):
        return True
    return False


async def would_expose(address: Address, settings: Settings) -> bool:
    """Return whether the repository is private and yet Gofer can read it.

    If the remote is too slow to tell, the answer is True.
    """
    if not await is_private(address, settings):
        return False
    try:
        await _list_head(address, settings, signed_in=True)
    except (RemoteSilent, TimeoutError):
        pass
    except GitError:
        return False
    return True


async def _list_head(address: Address, settings: Settings, *, signed_in: bool) -> None:
    """Ask the remote for its HEAD. Raise GitError, or TimeoutError after `git_timeout`."""
    command = ["ls-remote", "--", address.url, "HEAD"]
    async with asyncio.timeout(settings.git_timeout):
        await run_remote(command, address, Path("/"), settings, signed_in=signed_in)


def _site_for_token(address: Address, settings: Settings) -> ForgeHost | None:
    """Return the forge whose token may be sent to this address, or None if there is none."""
    site = forge_host_of(address.remote, settings)
    return site if site and address.url.lower().startswith(f"{site.root.lower()}/") else None


async def _token_for(address: Address, settings: Settings) -> str | None:
    """Return the token that git may send to this address, if there is one."""
    site = _site_for_token(address, settings)
    try:
        return await site.current_token() if site else None
    except ForgeError as error:
        raise GitError(str(error).removesuffix(".")) from None


def _remote_environment(
    address: Address, settings: Settings, folder: Path, token: str | None, *, signed_in: bool
) -> dict[str, str]:
    """Return the variables under which git in the git folder `folder` may reach the address.

    Unless `signed_in`, git gets no credential at all, not even those of the operator's own setup.
    """
    variables = {}
    for name in filter(_INHERITED.fullmatch, os.environ):
        # To curl, a bare `socks` is the old version 4.
        variables[name] = re.sub("^socks://", "socks5h://", os.environ[name])
    config = dict(_CONFIG)
    site = _site_for_token(address, settings)
    if not signed_in:
        config |= {"credential.helper": "", "http.extraHeader": "", "protocol.ssh.allow": "never"}
        # The operator's settings for a part of the address may add a credential, or rewrite the
        # address to hold one. Those for the whole address win over them.
        config[f"http.{address.url}.extraHeader"] = ""
        config[f"url.{address.url}.insteadOf"] = address.url
        # Curl signs in from ~/.netrc unasked, so git gets no HOME. The operator's git config is
        # then named by its path.
        global_config = os.environ.get("GIT_CONFIG_GLOBAL") or os.path.expanduser("~/.gitconfig")
        variables |= {"HOME": os.devnull, "GIT_CONFIG_GLOBAL": global_config}
    elif site and token:
        origin = "/".join(site.root.split("/")[:3])
        # The empty helper drops the operator's own, which would write the token to disk.
        config[f"credential.{origin}.helper"] = ""
        config[f"credential.{origin}/.helper"] = _TOKEN_HELPER
        variables["GOFER_GIT_TOKEN"] = token
    env = git_environment(config) | variables | {"GIT_DIR": str(folder)}
    # `git_environment` forbids every protocol by this variable. Here `_CONFIG` decides instead.
    del env["GIT_ALLOW_PROTOCOL"]
    return env


def _explain_remote_failure(
    complaint: str, address: Address, folder: Path, settings: Settings, token: str | None
) -> str:
    """Return git's complaint about a remote as a cause and a fix, to follow "Cannot fetch: "."""
    if re.search(_SIGN_IN, complaint):
        return _explain_failed_sign_in(complaint, _site_for_token(address, settings), token)
    for pattern, explanation in _EXPLANATIONS.items():
        if not re.search(pattern, complaint):
            continue
        if "{way}" not in explanation:
            return explanation
        return explanation.format(way=_route_to(address))
    return explain_failure(complaint, folder)


def _explain_failed_sign_in(complaint: str, site: ForgeHost | None, token: str | None) -> str:
    """Return why the remote wanted a sign-in that git could not give, and what to set."""
    if not site:
        return (
            "it needs a sign-in; use its ssh URL, set a git credential helper, "
            "or name its forge in GOFER_FORGES, as in git.example.com=gitea, and set its token. "
            "If its address starts with http://, so must that entry"
        )
    if not token:
        return f"it is private or does not exist; to read it, {site.how_to_sign_in}"
    if "Authentication failed" in complaint:
        return site.token_refused
    return "it has moved to a host that needs another sign-in; add it by its new address"
