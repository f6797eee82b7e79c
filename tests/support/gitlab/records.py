"""The ids and times that GitLab gives to what it stores."""

import itertools
from datetime import UTC, datetime

# No id is as small as an iid, so a client that mixes the two up finds nothing.
_ids = itertools.count(5000)


def new_id():
    return next(_ids)


def now():
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
