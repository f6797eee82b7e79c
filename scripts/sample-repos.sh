#!/bin/sh
# Usage: sample-repos.sh FOLDER
# Creates FOLDER/workspace, with four small repositories in different states, and their remotes.
set -eu
mkdir -p "${1:?Give the folder to create the samples in}"
root=$(cd "$1" && pwd)
mkdir "$root/workspace" "$root/remotes"
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
now=$(date +%s)

start() {
    git init -q --bare -b main "$root/remotes/$1.git"
    git init -q -b main "$root/workspace/$1"
    cd "$root/workspace/$1"
    git remote add origin "$root/remotes/$1.git"
}

# commit AUTHOR MINUTES_AGO SUBJECT
commit() {
    when="$((now - $2 * 60)) +0000"
    export GIT_AUTHOR_NAME="$1" GIT_AUTHOR_EMAIL="$1@example.com" GIT_AUTHOR_DATE="$when"
    export GIT_COMMITTER_NAME="$1" GIT_COMMITTER_EMAIL="$1@example.com" GIT_COMMITTER_DATE="$when"
    git add -A
    git commit -q -m "$3"
}

publish() {
    git push -q -u origin HEAD
    git remote set-head origin main
}

# edit FILE SED_SCRIPT
edit() {
    sed "$2" "$1" >"$1.new"
    mv "$1.new" "$1"
}

# api: two pushed branches that conflict, an unpushed commit, and a bug that is not committed.
start api
cat >refunds.py <<'END'
def refund(order, cents):
    """Pay back part of an order."""
    if cents <= 0 or cents > order.paid - order.refunded:
        raise ValueError("cannot refund that much")
    order.refunded += cents
    return order.gateway.credit(order.id, cents)
END
commit Left 2900 "feat: add refunds"
cat >webhooks.py <<'END'
ATTEMPTS = 1


def deliver(client, event):
    """Tell the shop about an event, and say whether it listened."""
    return any(client.post(event).ok for _ in range(ATTEMPTS))
END
commit Right 1500 "feat: send webhooks"
publish
git checkout -q -b feat/retries
edit webhooks.py 's/= 1/= 5/'
commit Right 200 "feat: retry webhooks five times"
publish
git checkout -q -b fix/refunds main
edit webhooks.py 's/= 1/= 2/'
commit Left 130 "fix: send a refund's webhook twice"
publish
edit refunds.py 's/cannot refund that much/the amount is more than what is left/'
commit Left 20 "fix: say why a refund is refused"
edit refunds.py 's/ - order.refunded:/:/'

# web: a rebase that stopped on a conflict.
start web
echo 'export const label = "Buy";' >checkout.js
commit Right 4000 "feat: add the checkout button"
git branch feat/checkout
edit checkout.js 's/Buy/Buy now/'
commit Left 600 "feat: reword the checkout button"
publish
git checkout -q feat/checkout
edit checkout.js 's/Buy/Pay/'
commit Right 90 "feat: call the button Pay"
git rebase main >/dev/null 2>&1 || test -d .git/rebase-merge

for name in cli docs; do
    start $name
    echo "# The shop's $name" >README.md
    commit Left 7000 "docs: add a README"
    publish
done
