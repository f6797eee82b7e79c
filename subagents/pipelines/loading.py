"""Reads a pipeline from its file."""

import os
from pathlib import Path

from subagents.base.errors import UsageError
from subagents.base.files import read_regular
from subagents.base.text import decode, readable
from subagents.pipelines.checking import check_pipeline
from subagents.pipelines.definition import Pipeline
from subagents.pipelines.document import read_document
from subagents.pipelines.problems import PipelineError, Problem
from subagents.pipelines.sources import MAX_FILE_BYTES, PipelineFolder, folder_on_disk
from subagents.settings import Settings, load_settings


def load_pipeline(file: str | os.PathLike[str], settings: Settings | None = None) -> Pipeline:
    """Return the checked pipeline in `file`. Raises PipelineError with all its problems."""
    path = Path(file)
    shown = readable(str(file))
    data = read_regular(path, MAX_FILE_BYTES + 1)
    if data is None:
        raise UsageError(f"Cannot read the pipeline file {shown}. Check its path.")
    return parse_pipeline(data, shown, folder_on_disk(settings or load_settings(), path.parent))


def parse_pipeline(data: bytes, shown: str, source: PipelineFolder) -> Pipeline:
    """Return the checked pipeline in a file's `data`. `shown` is what problems call the file."""
    if len(data) > MAX_FILE_BYTES:
        message = (
            f"The file is over {MAX_FILE_BYTES // 10**6} MB. Use prompt_file for long prompts."
        )
        raise PipelineError([Problem(shown, 1, message)])
    root, problems = read_document(decode(data), shown)
    return check_pipeline(root, source, problems)
