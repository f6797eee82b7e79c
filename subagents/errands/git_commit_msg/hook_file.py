"""Adds Gofer to a repository's `prepare-commit-msg` hook, and takes it out again."""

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
# Husky's scripts are committed, so this block names nobody's folders, and opts no colleague in.
_HUSKY_BLOCK = f"""\
# >>> gofer: proposes a message in clones where `gofer hook install` was run.
gofer_hook="$(git rev-parse --git-common-dir)/hooks/{_OWN_NAME}"
if [ -f "$gofer_hook" ]; then sh "$gofer_hook" "$@" || true; fi
# <<< gofer
"""
_RUN_KEPT_HOOK = f"""\
kept="$(dirname "$0")/{_KEPT_NAME}"
if [ -x "$kept" ]; then exec "$kept" "$@"; fi
"""
_INSTALLED_BLOCK = re.compile(r"^# >>> gofer\b.*?^# <<< gofer\r?\n", re.DOTALL | re.MULTILINE)
_SHELL_SCRIPT = re.compile(r"#!.*[/ ](?:ba|da|k|z)?sh\b[^\r\n]*\n")
# This matches the lines that Gofer's block goes below. Before version 9, husky's line runs the
# script anew, so a block above it would run twice.
_OPENING = re.compile(r"(?s:.*?)^\. .*/husky\.sh\b.*\n|#!.*\n|", re.MULTILINE)


@dataclass(frozen=True)
class Hook:
    """The scripts that make up a repository's `prepare-commit-msg` hook."""

    path: Path
    # Under husky, this is the script in git's own folder that `path` calls.
    own: Path | None = None
    # From husky 9 on, this is the script that git runs. It gives `path` to sh, and husky writes it
    # anew at each install.
    generated: Path | None = None


async def find_hook(repository: Repository) -> Hook:
    """Return where the repository's hook is or would be, which husky and core.hooksPath change."""
    # Gofer switches hooks off with a GIT_CONFIG_* variable that it adds after the operator's.
    # Restoring the operator's count makes git ignore Gofer's, and name the real folder.
    operator_config = {"GIT_CONFIG_COUNT": os.environ.get("GIT_CONFIG_COUNT") or "0"}
    output = await repository.git("rev-parse", "--git-path", "hooks", env=operator_config)
    folder = repository.path / os.fsdecode(output.stdout).removesuffix("\n")
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"Hooks are switched off: core.hooksPath is {folder}. Unset it first.")
    gofer_script = layout_of(repository.path).common_dir / "hooks" / _OWN_NAME
    # From version 9 on, husky points git at a folder `_`, which holds husky's own script `h`.
    is_husky_9 = folder.name == "_" and (folder.parent.name == ".husky" or (folder / "h").is_file())
    if is_husky_9:
        return Hook(folder.parent / _NAME, gofer_script, folder / _NAME)
    is_older_husky = (folder / "_/husky.sh").is_file()
    return Hook(folder / _NAME, gofer_script if is_older_husky else None)


def install_hook(hook: Hook, seconds: float) -> None:
    """Add Gofer to the hook, with a time limit of `seconds`.

    A hook that is there already still runs, after Gofer, and can still stop the commit.
    """
    program = shlex.quote(str(Path(sysconfig.get_path("scripts"), "gofer")))
    block = _BLOCK.format(program=program, seconds=seconds)
    _add_block(hook.path, _HUSKY_BLOCK if hook.own else block, is_given_to_sh=bool(hook.generated))
    if hook.own:
        _add_block(hook.own, block)
    if hook.generated:
        _remove_block(hook.generated)


def remove_hook(hook: Hook) -> bool:
    """Take Gofer out of the hook, and return whether it was there.

    The hook is then as it was before Gofer was added.
    """
    removed = [_remove_block(path) for path in (hook.path, hook.own, hook.generated) if path]
    return any(removed)


def _add_block(hook: Path, block: str, *, is_given_to_sh: bool = False) -> None:
    """Put `block` in a hook's script, or replace the block that is there.

    A script that cannot take shell code is renamed, and a new one runs it after the block.
    `is_given_to_sh` says that husky runs the script with sh, whatever its mode and first line.
    """
    text = _read_script(hook)
    is_executable = os.access(hook, os.X_OK)
    is_shell = is_given_to_sh or (is_executable and _SHELL_SCRIPT.match(text))
    opening = _OPENING.match(text)
    try:
        hook.parent.mkdir(parents=True, exist_ok=True)
        if _INSTALLED_BLOCK.search(text):
            _write_script(hook, _INSTALLED_BLOCK.sub(lambda _: block, text))
        elif not os.path.lexists(hook):
            _write_script(hook, _SHEBANG + block)
        elif is_shell and not hook.is_symlink() and opening:
            # The script is edited in place, since hook managers go by its own name.
            _write_script(hook, opening[0] + block + text[opening.end() :])
        elif os.path.lexists(hook.with_name(_KEPT_NAME)):
            raise GoferError(f"{hook.with_name(_KEPT_NAME)} is in the way. Move or delete it.")
        elif is_given_to_sh and not is_executable:
            raise GoferError(f"{hook} is a link, and would no longer run. Make it executable.")
        else:
            _write_script(
                hook, _SHEBANG + block + _RUN_KEPT_HOOK, keep_as=hook.with_name(_KEPT_NAME)
            )
    except OSError as error:
        raise GoferError(f"Cannot write {hook} ({error.strerror}). Check its folder.") from None


def _remove_block(hook: Path) -> bool:
    """Take Gofer's block out of a script, and return whether it was there.

    A script that Gofer made is deleted, and the one that it had renamed comes back.
    """
    remaining_text, removed = _INSTALLED_BLOCK.subn("", _read_script(hook))
    renamed_hook = hook.with_name(_KEPT_NAME)
    try:
        if (
            removed
            and remaining_text == _SHEBANG + _RUN_KEPT_HOOK
            and os.path.lexists(renamed_hook)
        ):
            renamed_hook.replace(hook)
        elif removed and remaining_text in (_SHEBANG, _SHEBANG + _RUN_KEPT_HOOK):
            hook.unlink()
        elif removed:
            _write_script(hook, remaining_text)
    except OSError as error:
        raise GoferError(f"Cannot change {hook} ({error.strerror}). Check its folder.") from None
    return bool(removed)


def _read_script(hook: Path) -> str:
    return os.fsdecode(read_regular(hook) or b"")


def _write_script(hook: Path, text: str, keep_as: Path | None = None) -> None:
    """Replace a script in one step. With `keep_as`, the old script is kept under that name."""
    draft = hook.with_name(f"{_NAME}.gofer-draft")
    draft.write_bytes(os.fsencode(text))
    draft.chmod(hook.stat().st_mode if hook.exists() and not keep_as else 0o755)
    if keep_as:
        hook.rename(keep_as)
    draft.replace(hook)
