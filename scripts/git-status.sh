#!/bin/sh
# Prints the status of one repository. Usage: git-status.sh [REPOSITORY [KNOWN_HEAD]]
#
# Prints `git status --porcelain=v2 --branch --show-stash`, then more headers in its style:
#   # bare                   there is no working tree
#   # shallow                history is cut short
#   # locked                 index.lock exists
#   # partial                objects are missing: renames or line counts were skipped
#   # operation NAME         merge, rebase, cherry-pick, revert, am or bisect
#   # diffstat SHORTSTAT     tracked files against HEAD
#   # commit SHA<NUL>DATE<NUL>AUTHOR<NUL>SUBJECT     the last three, unless HEAD is KNOWN_HEAD
#
# It writes nothing. Gofer also runs it with the repository's own filters blanked; by hand they
# run as they do for your `git status`. Only builtins are used beside git, since on a small
# repository starting a process is most of the cost.
set -eu
unset CDPATH
export LC_ALL=C GIT_OPTIONAL_LOCKS="${GIT_OPTIONAL_LOCKS-0}" GIT_ALLOW_PROTOCOL=
newline='
'

fail() {
    printf 'fatal: %s\n' "$1" >&2
    exit 128
}

is_partial_clone() {
    git config --get-regexp '^(remote\..*\.promisor|extensions\.partialclone)$' >/dev/null
}

# This function and diffstat run inside $(...), where exec spares a process.
working_tree_status() {
    exec git -c core.fsmonitor=false status --porcelain=v2 --branch --ahead-behind --show-stash \
        --untracked-files=normal "$@"
}

# Prints the headers of `git status` for a bare repository, where that command fails.
bare_status() {
    printf '# branch.oid %s\n' "$(git rev-parse --quiet --verify HEAD || echo '(initial)')"
    printf '# branch.head %s\n' "$(git symbolic-ref --quiet --short HEAD || echo '(detached)')"
    echo '# bare'
}

# Succeeds if a ref such as CHERRY_PICK_HEAD exists. With reftable, only git can look it up.
has_ref() {
    if [ -d "$common_dir/reftable" ]; then
        git show-ref --exists "$1" 2>/dev/null
    else
        [ -e "$git_dir/$1" ]
    fi
}

# Prints the header for a merge, rebase or other operation in progress, if there is one.
print_operation() {
    if [ -e "$git_dir/rebase-apply/applying" ]; then name=am
    elif [ -d "$git_dir/rebase-merge" ] || [ -d "$git_dir/rebase-apply" ]; then name=rebase
    elif [ -e "$git_dir/MERGE_HEAD" ]; then name=merge
    elif has_ref CHERRY_PICK_HEAD; then name=cherry-pick
    elif has_ref REVERT_HEAD; then name=revert
    elif [ -f "$git_dir/sequencer/todo" ]; then
        # Between two commits of a series, only the list of steps is left.
        read -r step _ <"$git_dir/sequencer/todo" || :
        if [ "$step" = revert ]; then name=revert; else name=cherry-pick; fi
    elif [ -e "$git_dir/BISECT_LOG" ]; then name=bisect
    else return 0
    fi
    echo "# operation $name"
}

# Fails if a branch with "no commits yet" shows signs of earlier ones, as a damaged branch does.
check_unborn() {
    ref=$(git symbolic-ref --quiet HEAD 2>/dev/null) || ref=
    if [ -z "$ref" ] || [ -f "$common_dir/$ref" ] || [ -s "$common_dir/logs/$ref" ]; then
        fail 'the current branch is damaged; restore it from git reflog or a remote'
    fi
}

# Prints the numbers of files and lines that differ from the commit or tree $base. If $status has
# only a few plain entries, git is given their paths, which spares it a second look at every file.
diffstat() {
    set --
    while IFS= read -r entry; do
        case $entry in
            [2u]' '* | '1 '*'"'*) set --; break ;;
            '1 '*) set -- "$@" "${entry#* * * * * * * * }" ;;
        esac
        if [ $# -gt 50 ]; then set --; break; fi
    done <<END
$status
END
    exec git -c core.fsmonitor=false --literal-pathspecs diff-index --shortstat --find-renames \
        --no-ext-diff --no-textconv "$base" -- "$@"
}

case ${1-} in
    '') ;;
    /*) cd "$1" ;;
    *) cd "./$1" ;;
esac

if [ -d .git ]; then
    git_dir=.git
    common_dir=.git
    bare=false
else
    git_dir=$(git rev-parse --git-dir)
    common_dir=$(git rev-parse --git-common-dir)
    bare=$(git rev-parse --is-bare-repository)
fi

if [ "$bare" = true ]; then
    status=$(bare_status)
elif ! status=$(working_tree_status --renames); then
    is_partial_clone || exit 128
    status="$(working_tree_status --no-renames)$newline# partial"
fi
printf '%s\n' "$status"

print_operation
if [ -s "$common_dir/shallow" ]; then echo '# shallow'; fi
if [ -e "$git_dir/index.lock" ]; then echo '# locked'; fi

# Print the last commits, unless the caller already has them or there are none.
base=HEAD
case $status in
    "# branch.oid ${2-}$newline"*) ;;
    '# branch.oid (initial)'*)
        check_unborn
        base=$(git hash-object -t tree /dev/null)
        ;;
    *)
        git log -3 --no-show-signature --no-notes --no-color --encoding=UTF-8 \
            --format='# commit %H%x00%aI%x00%an%x00%s' HEAD --
        ;;
esac

# Count lines only if a tracked file changed: its status line starts with 1, 2 or u.
case $status in
    *"$newline"[12u]' '*)
        if lines=$(diffstat); then
            echo "# diffstat $lines"
        else
            is_partial_clone || exit 128
            echo '# partial'
        fi
        ;;
esac
