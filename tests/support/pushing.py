"""Tool calls that lead to a pull request, and what the forge has afterwards."""


def change(line, new):
    return "edit_file", {"path": "api/app.py", "old": f"step_{line}()", "new": new}


def write(path, content):
    return "write_file", {"path": f"api/{path}", "content": content}


OPEN = "open_pull_request", {"title": "Round up", "body": "Refunds were short. All tests pass."}


def shell(words):
    return "bash", {"command": f"git -C api -c user.name=a -c user.email=a@example.com {words}"}


def differs(project, head, base="main"):
    return project.repo.git("diff", "--name-only", f"{base}...{head}").split()


def only_pull(project):
    [pull] = project.pulls_by_gofer()
    project.fetch()
    return pull, pull["head"]["ref"]
