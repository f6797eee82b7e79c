"""A small project with a real fault and real tests, on a forge."""

from tests.support.agents import call
from tests.support.projects import COMMIT, configure, push_to
from tests.support.runners import suite

APP = "def refund(cents):\n    return cents // 2\n"
FIXED = {"app.py": APP.replace("cents // 2", "(cents + 1) // 2")}
OLD = {"even": "assert app.refund(4) == 2"}
ROUNDS = "assert app.refund(3) == 2"
COMMAND = "python3 -m unittest"


def with_tests(**bodies):
    return {"test_app.py": suite(**OLD | bodies)}


PROVEN = FIXED | with_tests(rounds=ROUNDS)


def start_refunds(project, **table):
    """Put the project on main, and let Gofer test it and write to its forge."""
    configure(**{"write": True, "test": COMMAND} | table)
    push_to(project, "main", {"app.py": APP, ".gitignore": "__pycache__\n"} | with_tests())


def write(path, content):
    return call("write_file", path=f"api/{path}", content=content)


def edit(path, old, new):
    return call("edit_file", path=f"api/{path}", old=old, new=new)


OPENING = [
    edit("app.py", "cents // 2", "(cents + 1) // 2"),
    write("test_rounds.py", suite(rounds=ROUNDS)),
    call("open_pull_request", title="Round refunds up"),
    "Opened.",
]


class Agent:
    """Gives its replies in turn, and a commit message whenever one is asked for."""

    def __init__(self, *replies):
        self.replies = list(replies)

    def __call__(self, request):
        reply = self.replies.pop(0) if "read_file" in request.tools else COMMIT
        return reply(request) if callable(reply) else reply
