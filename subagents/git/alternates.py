"""Reading a repository's objects from a folder whose own writes never reach it."""

import re
from pathlib import Path

from subagents.git.layout import Layout


def borrow_objects(folder: Path, lender: Layout) -> None:
    """Make `folder/objects` an object store that also holds everything in `lender`."""
    path = bytes(lender.common_dir / "objects")
    quoted = re.sub(rb'["\\\n]', lambda match: b"\\%03o" % ord(match[0]), path)
    (folder / "objects/info").mkdir(parents=True)
    (folder / "objects/info/alternates").write_bytes(b'"%s"\n' % quoted)
