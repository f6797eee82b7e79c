"""Sample repositories, for trying Gofer without any of one's own."""

import os
import time
from pathlib import Path

from git import Git

_REFUNDS = '''\
def refund(order, cents):
    """Pay back part of an order."""
    if cents <= 0 or cents > order.paid - order.refunded:
        raise ValueError("cannot refund that much")
    order.refunded += cents
    return order.gateway.credit(order.id, cents)
'''
_WEBHOOKS = '''\
ATTEMPTS = 1


def deliver(client, event):
    """Tell the shop about an event, and say whether it listened."""
    return any(client.post(event).ok for _ in range(ATTEMPTS))
'''


class _Sample:
    def __init__(self, folder: Path, name: str) -> None:
        self.path, remote = folder / "workspace" / name, folder / "remotes" / f"{name}.git"
        self.path.mkdir(parents=True)
        remote.mkdir(parents=True)
        self.git = Git(self.path)
        # Neither the person's settings nor a repository that their shell names has any part in it.
        self.git.update_environment(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
        self.git.init(bare=True, initial_branch="main", env={"GIT_DIR": str(remote)})
        self.git.update_environment(GIT_DIR=".git", GIT_INDEX_FILE=".git/index")
        self.git.init(initial_branch="main")
        self.git.remote("add", "origin", remote)

    def commit(self, author: str, minutes_ago: int, subject: str, file: str, text: str) -> None:
        (self.path / file).write_text(text)
        date = f"{int(time.time()) - minutes_ago * 60} +0000"
        person = {"NAME": author, "EMAIL": f"{author}@example.com", "DATE": date}
        for role in ("AUTHOR", "COMMITTER"):
            self.git.update_environment(**{f"GIT_{role}_{key}": person[key] for key in person})
        self.git.add(file)
        self.git.commit(message=subject)

    def publish(self) -> None:
        self.git.push("origin", "HEAD", set_upstream=True)
        self.git.remote("set-head", "origin", "main")


def create_samples(folder: Path) -> Path:
    """Fill the empty `folder`, and give the workspace in it. Blocks."""
    # Two pushed branches that conflict, an unpushed commit, and a bug that is not committed.
    api, hooks = _Sample(folder, "api"), "webhooks.py"
    api.commit("Left", 2900, "feat: add refunds", "refunds.py", _REFUNDS)
    api.commit("Right", 1500, "feat: send webhooks", hooks, _WEBHOOKS)
    api.publish()
    api.git.checkout(b="feat/retries")
    api.commit("Right", 200, "feat: retry webhooks five times", hooks, _WEBHOOKS.replace("1", "5"))
    api.publish()
    api.git.checkout("main", b="fix/refunds")
    api.commit(
        "Left", 130, "fix: send a refund's webhook twice", hooks, _WEBHOOKS.replace("1", "2")
    )
    api.publish()
    reworded = _REFUNDS.replace("cannot refund that much", "the amount is more than what is left")
    api.commit("Left", 20, "fix: say why a refund is refused", "refunds.py", reworded)
    (api.path / "refunds.py").write_text(reworded.replace(" - order.refunded:", ":"))

    # A rebase that stopped on a conflict.
    web, label = _Sample(folder, "web"), 'export const label = "{}";\n'.format
    web.commit("Right", 4000, "feat: add the checkout button", "checkout.js", label("Buy"))
    web.git.branch("feat/checkout")
    web.commit("Left", 600, "feat: reword the checkout button", "checkout.js", label("Buy now"))
    web.publish()
    web.git.checkout("feat/checkout")
    web.commit("Right", 90, "feat: call the button Pay", "checkout.js", label("Pay"))
    web.git.rebase("main", with_exceptions=False)

    for name in ("cli", "docs"):
        clean = _Sample(folder, name)
        clean.commit("Left", 7000, "docs: add a README", "README.md", f"# The shop's {name}\n")
        clean.publish()
    return folder / "workspace"
