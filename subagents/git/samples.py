"""Sample repositories for the demo: four of a shop, with conflicts and unfinished work."""

import os
import time
from pathlib import Path

from git import Git

_BACKEND = "Backend"
_PAYMENTS = "Payments"
_FRONTEND = "Frontend"
_DESIGNER = "Designer"
# The ages of the sample commits are in minutes.
_HOUR = 60
_DAY = 24 * 60
_REFUNDS = '''\
def refund(order, cents):
    """Pay back part of an order."""
    if cents <= 0 or cents > order.paid - order.refunded:
        raise ValueError("cannot refund that much")
    order.refunded += cents
    return order.gateway.credit(order.id, cents)
'''
_REFUND_TESTS = """\
import unittest
from unittest.mock import Mock

from refunds import refund


class RefundTest(unittest.TestCase):
    def test_no_more_is_paid_back_than_was_paid(self):
        order = Mock(paid=1000, refunded=0)
        refund(order, 600)
        with self.assertRaises(ValueError):
            refund(order, 600)
"""
_WEBHOOKS = '''\
ATTEMPTS = {}


def deliver(client, event):
    """Tell the shop about an event, and say whether it listened."""
    return any(client.post(event).ok for _ in range(ATTEMPTS))
'''
_WEBHOOK_TESTS = """\
import unittest
from unittest.mock import Mock

from webhooks import deliver


class WebhookTest(unittest.TestCase):
    def test_retries(self):
        client = Mock()
        client.post.side_effect = [Mock(ok=False), Mock(ok=False), Mock(ok=True)]
        self.assertTrue(deliver(client, "paid"))
"""


def create_samples(folder: Path) -> Path:
    """Create the samples in the empty `folder`, and return their workspace. This blocks."""
    _create_conflicting_branches(_SampleRepository(folder, "api"))
    _create_stopped_rebase(_SampleRepository(folder, "web"))
    for name in ("cli", "docs"):
        clean = _SampleRepository(folder, name)
        clean.commit(_BACKEND, 9 * _DAY, "Add a README", "README.md", f"# The shop's {name}\n")
        clean.publish()
    return folder / "workspace"


class _SampleRepository:
    """A new checkout in the sample workspace, with a bare remote of its own."""

    def __init__(self, folder: Path, name: str) -> None:
        self.path = folder / "workspace" / name
        remote = folder / "remotes" / f"{name}.git"
        self.path.mkdir(parents=True)
        remote.mkdir(parents=True)
        self.git = Git(self.path)
        # These variables keep git from using the person's settings, or a repository that their
        # shell's GIT_DIR names.
        self.git.update_environment(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
        self.git.init(bare=True, initial_branch="main", env={"GIT_DIR": str(remote)})
        self.git.update_environment(GIT_DIR=".git", GIT_INDEX_FILE=".git/index")
        self.git.init(initial_branch="main")
        self.git.remote("add", "origin", remote)

    def commit(self, role: str, minutes_ago: int, subject: str, file: str, text: str) -> None:
        """Write `text` to a file, and commit it as the person with this role."""
        (self.path / file).write_text(text)
        date = f"{int(time.time()) - minutes_ago * 60} +0000"
        person = {"NAME": role, "EMAIL": f"{role.lower()}@example.com", "DATE": date}
        for part in ("AUTHOR", "COMMITTER"):
            self.git.update_environment(**{f"GIT_{part}_{key}": person[key] for key in person})
        self.git.add(file)
        self.git.commit(message=subject)

    def publish(self) -> None:
        """Push the current branch to the remote."""
        self.git.push("origin", "HEAD", set_upstream=True)
        self.git.remote("set-head", "origin", "main")


def _create_conflicting_branches(api: _SampleRepository) -> None:
    """Make two pushed branches that conflict, an unpushed commit, and an uncommitted bug."""
    hooks = "webhooks.py"
    webhooks_with_attempts = _WEBHOOKS.format
    (api.path / "test_refunds.py").write_text(_REFUND_TESTS)
    api.git.add("test_refunds.py")
    api.commit(_PAYMENTS, 6 * _DAY, "Add refunds", "refunds.py", _REFUNDS)
    api.commit(_BACKEND, 7 * _HOUR, "Send webhooks", hooks, webhooks_with_attempts(1))
    api.publish()
    api.git.checkout(b="feat/retries")
    (api.path / "test_webhooks.py").write_text(_WEBHOOK_TESTS)
    api.git.add("test_webhooks.py")
    api.commit(_BACKEND, 3 * _HOUR, "Retry webhooks five times", hooks, webhooks_with_attempts(5))
    api.publish()
    api.git.checkout("main", b="fix/refunds")
    api.commit(
        _PAYMENTS, 2 * _HOUR, "Retry a refund's webhook once", hooks, webhooks_with_attempts(2)
    )
    api.publish()
    reworded = _REFUNDS.replace("cannot refund that much", "the amount is more than what is left")
    api.commit(_PAYMENTS, 20, "Say why a refund is refused", "refunds.py", reworded)
    (api.path / "refunds.py").write_text(reworded.replace(" - order.refunded:", ":"))


def _create_stopped_rebase(web: _SampleRepository) -> None:
    """Leave the repository in a rebase that has stopped at a conflict."""
    button = "checkout.js"
    label = 'export const label = "{}";\n'.format
    web.commit(_FRONTEND, 5 * _DAY, "Add the checkout button", button, label("Buy"))
    web.git.branch("feat/checkout")
    web.commit(_DESIGNER, 5 * _HOUR, "Call the button Buy now", button, label("Buy now"))
    web.publish()
    web.git.checkout("feat/checkout")
    web.commit(_FRONTEND, 90, "Call the button Pay", button, label("Pay"))
    web.git.rebase("main", with_exceptions=False)
