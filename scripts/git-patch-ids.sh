#!/bin/sh
# Prints fingerprints of changes, which are equal for a branch and the commit that squashed it.
# Usage: git-patch-ids.sh <LINES, in a repository
#
# A line is `COMMIT` for that commit's own change, or `COMMIT BASE` for everything since BASE.
# Prints `PATCH-ID COMMIT` for each change that is not empty. Context lines are left out, so that
# edits nearby do not alter the fingerprint.
set -eu

{
    git diff-tree --stdin --patch --unified=0 --full-index --no-renames --no-ext-diff \
        --no-textconv || echo 'fatal: cannot read the changes' >&2
} | git patch-id --stable
