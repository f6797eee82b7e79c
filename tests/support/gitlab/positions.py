"""Where a note on a line of a merge request's diff may be put."""

from tests.support.gitlab.errors import Refused, bad_request
from tests.support.gitlab.repository import changed_files, hunks

_SHAS = ("base_sha", "start_sha", "head_sha")
_PLACE = ("old_path", "new_path", "old_line", "new_line")
_WHOLE_FILE = 1_000_000
_NO_SUCH_LINE = """Note {:line_code=>["can't be blank", "must be a valid line code"]}"""


def checked_position(merge_request, sent):
    """Return the position as GitLab stores it, or refuse it."""
    missing = [name for name in (*_SHAS, "position_type") if name not in sent]
    if missing:
        raise Refused(400, error=", ".join(f"position[{name}] is missing" for name in missing))
    if sent["position_type"] != "text":
        raise Refused(400, error="position[position_type] does not have a valid value")
    version = {name: sent[name] for name in _SHAS}
    if version not in merge_request.versions:
        raise bad_request(_NO_SUCH_LINE)
    place = {name: sent.get(name) for name in _PLACE}
    if place not in _places(merge_request.project.repo, version, place["new_path"]):
        raise bad_request(_NO_SUCH_LINE)
    return version | place | {"position_type": "text", "line_range": None}


def position_of_line(merge_request, path, line, is_old):
    """Return the position that GitLab's own page would send for a click on a line."""
    version = merge_request.versions[-1]
    side = "old_line" if is_old else "new_line"
    places = _places(merge_request.project.repo, version, path)
    [place] = [one for one in places if one[side] == line]
    return checked_position(merge_request, version | place | {"position_type": "text"})


def moved_position(repo, position, version):
    """Return where a note is after a push. It keeps its position if the push changed its line."""
    path = position["new_path"]
    side = "new_line" if position["new_line"] else "old_line"
    line = position[side]
    push = {"base_sha": position["head_sha"], "head_sha": version["head_sha"]}
    if side == "new_line":
        new_lines = {one["old_line"]: one["new_line"] for one in _places(repo, push, path)}
        line = new_lines.get(line, line)
    for place in _places(repo, version, path):
        if line and place[side] == line:
            return position | version | place
    return position


def _places(repo, version, path):
    """Yield every line of a changed file. An added line has no old number, a removed one no new.

    Lines outside the hunks count too, since GitLab unfolds the diff to reach them.
    """
    base, head = version["base_sha"], version["head_sha"]
    for _, old_path, new_path in changed_files(repo, base, head):
        if new_path != path:
            continue
        old_line = 0
        new_line = 0
        for row in hunks(repo, base, head, (old_path, new_path), _WHOLE_FILE).split("\n"):
            is_in_old = row.startswith((" ", "-"))
            is_in_new = row.startswith((" ", "+"))
            old_line += is_in_old
            new_line += is_in_new
            if is_in_old or is_in_new:
                yield {
                    "old_path": old_path,
                    "new_path": new_path,
                    "old_line": old_line if is_in_old else None,
                    "new_line": new_line if is_in_new else None,
                }
