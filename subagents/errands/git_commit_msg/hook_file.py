"""Adding Gofer to a repository's `prepare-commit-msg` hook, and taking it out again."""

import os
import re
import shlex
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from subagents.base.errors import GoferError, UsageError
from subagents.base.files import read_regular
from subagents.git.layout import layout_of
from subagents.git.repository import Repository

_NAME = "prepare-commit-msg"
_KEPT_NAME = f"{_NAME}.before-gofer"
_OWN_NAME = f"{_NAME}.gofer"
_SHEBANG = "#!/bin/sh\n"
# Git names a source for the message of a merge, a squash, an amend, `-m`, `-F` and `-c`.
_BLOCK = """\
# >>> gofer: proposes a message. `gofer hook remove` takes this out.
if [ "${{2:-template}}" = template ]; then
    gofer_program={program}
    [ -x "$gofer_program" ] || gofer_program=$(command -v gofer) || gofer_program=true
    "$gofer_program" hook run --warm --timeout {seconds:g} -- "$1" </dev/null || true
fi
# <<< gofer
"""
# Husky's scripts are committed. This names nobody's folders, and opts no colleague in.
_HUSKY_BLOCK = f"""\
# >>> gofer: proposes a message in clones where `gofer hook install` was run.
gofer_hook="$(git rev-parse --git-common-dir)/hooks/{_OWN_NAME}"
if [ -f "$gofer_hook" ]; then sh "$gofer_hook" "$@" || true; fi
# <<< gofer
"""
_CHAIN = f"""\
kept="$(dirname "$0")/{_KEPT_NAME}"
if [ -x "$kept" ]; then exec "$kept" "$@"; fi
"""
_INSTALLED = re.compile(r"^# >>> gofer\b.*?^# <<< gofer\r?\n", re.DOTALL | re.MULTILINE)
_SHELL_SCRIPT = re.compile(r"#!.*[/ ](?:ba|da|k|z)?sh\b[^\r\n]*\n")
# Before version 9, husky's line runs the script anew, so what stands above it would run twice.
_OPENING = re.compile(r"(?s:.*?)^\. .*/husky\.sh\b.*\n|#!.*\n|", re.MULTILINE)


@dataclass(frozen=True)
class Hook:
    path: Path
    # Under husky: the script in git's own folder that `path` calls.
    own: Path | None = None
    # From version 9: what git runs, and husky writes anew at each install. It gives `path` to sh.
    generated: Path | None = None


async def find_hook(repository: Repository) -> Hook:
    # Gofer's own settings for git switch hooks off; they come after the operator's in this list.
    operators = {"GIT_CONFIG_COUNT": os.environ.get("GIT_CONFIG_COUNT") or "0"}
    output = await repository.git("rev-parse", "--git-path", "hooks", env=operators)
    folder = repository.path / os.fsdecode(output.stdout).removesuffix("\n")
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"Hooks are switched off: core.hooksPath is {folder}. Unset it first.")
    own = layout_of(repository.path).common_dir / "hooks" / _OWN_NAME
    if folder.name == "_" and (folder.parent.name == ".husky" or (folder / "h").is_file()):
        return Hook(folder.parent / _NAME, own, folder / _NAME)
    return Hook(folder / _NAME, own if (folder / "_/husky.sh").is_file() else None)


def install_hook(hook: Hook, seconds: float) -> None:
    """A hook that is there already still runs, after Gofer, and can still stop the commit."""
    program = shlex.quote(str(Path(sysconfig.get_path("scripts"), "gofer")))
    block = _BLOCK.format(program=program, seconds=seconds)
    _add(hook.path, _HUSKY_BLOCK if hook.own else block, is_given_to_sh=bool(hook.generated))
    if hook.own:
        _add(hook.own, block)
    if hook.generated:
        _take_out(hook.generated)


def remove_hook(hook: Hook) -> bool:
    """Put back what was there before. False if Gofer was not in the hook."""
    removed = [_take_out(path) for path in (hook.path, hook.own, hook.generated) if path]
    return any(removed)


def _add(hook: Path, block: str, *, is_given_to_sh: bool = False) -> None:
    text = _read(hook)
    is_executable = os.access(hook, os.X_OK)
    is_shell = is_given_to_sh or (is_executable and _SHELL_SCRIPT.match(text))
    try:
        hook.parent.mkdir(parents=True, exist_ok=True)
        if _INSTALLED.search(text):
            _write(hook, _INSTALLED.sub(lambda _: block, text))
        elif not os.path.lexists(hook):
            _write(hook, _SHEBANG + block)
        elif is_shell and not hook.is_symlink() and (opening := _OPENING.match(text)):
            # In place, since hook managers go by the script's own name.
            _write(hook, opening[0] + block + text[opening.end() :])
        elif os.path.lexists(hook.with_name(_KEPT_NAME)):
            raise GoferError(f"{hook.with_name(_KEPT_NAME)} is in the way. Move or delete it.")
        elif is_given_to_sh and not is_executable:
            raise GoferError(f"{hook} is a link, and would no longer run. Make it executable.")
        else:
            _write(hook, _SHEBANG + block + _CHAIN, keep_as=hook.with_name(_KEPT_NAME))
    except OSError as error:
        raise GoferError(f"Cannot write {hook} ({error.strerror}). Check its folder.") from None


def _take_out(hook: Path) -> bool:
    rest, removed = _INSTALLED.subn("", _read(hook))
    kept = hook.with_name(_KEPT_NAME)
    try:
        if removed and rest == _SHEBANG + _CHAIN and os.path.lexists(kept):
            kept.replace(hook)
        elif removed and rest in (_SHEBANG, _SHEBANG + _CHAIN):
            hook.unlink()
        elif removed:
            _write(hook, rest)
    except OSError as error:
        raise GoferError(f"Cannot change {hook} ({error.strerror}). Check its folder.") from None
    return bool(removed)


def _read(hook: Path) -> str:
    return os.fsdecode(read_regular(hook) or b"")


def _write(hook: Path, text: str, keep_as: Path | None = None) -> None:
    draft = hook.with_name(f"{_NAME}.gofer-draft")
    draft.write_bytes(os.fsencode(text))
    draft.chmod(hook.stat().st_mode if hook.exists() and not keep_as else 0o755)
    if keep_as:
        hook.rename(keep_as)
    draft.replace(hook)
