"""The accounts on the loopback GitLab, and the roles that they can have in a project."""

GUEST = 10
REPORTER = 20
DEVELOPER = 30
MAINTAINER = 40

# "outsider" has an account and belongs to no project.
_NAMES = ("gofer", "author", "reviewer", "stranger", "renovate-bot", "ci", "outsider")
USER_IDS = {name: number for number, name in enumerate(_NAMES, 101)}
USERNAMES = {number: name for name, number in USER_IDS.items()}


def default_members():
    return {name: DEVELOPER for name in _NAMES if name != "outsider"} | {"ci": MAINTAINER}


def user_json(name):
    return {"id": USER_IDS[name], "username": name, "name": name.title(), "state": "active"}


def users_json(names):
    return [user_json(name) for name in names]
