"""Finds the pipelines that a caller can run by name: the files in `.gofer/pipelines`."""

import asyncio
import os
import posixpath
from dataclasses import dataclass
from pathlib import Path

from subagents.base.errors import GitError, UsageError
from subagents.base.files import resolve_inside
from subagents.base.text import readable
from subagents.engine import Context
from subagents.git.repository import Repository
from subagents.inputs.files import Files
from subagents.pipelines.definition import Pipeline
from subagents.pipelines.loading import parse_pipeline
from subagents.pipelines.problems import quoted, suggest_choice
from subagents.pipelines.sources import PipelineFolder

FOLDER = ".gofer/pipelines"
_ENDINGS = (".yaml", ".yml")
_MOST_NAMES_LISTED = 20
# git exits with this code if the commit has no such folder.
_GIT_FATAL = 128


@dataclass(frozen=True)
class PipelineFile:
    """A pipeline's file, by its path in a repository or in the workspace."""

    # None for a file of the workspace that is in no repository.
    repository: Repository | None
    path: str

    @property
    def stem(self) -> str:
        return readable(posixpath.splitext(posixpath.basename(self.path))[0])

    @property
    def name(self) -> str:
        """Return what people call the pipeline: `repository/stem`, or else the stem alone."""
        return f"{self.repository.name}/{self.stem}" if self.repository else self.stem

    async def load(self, context: Context) -> Pipeline:
        """Read and check the pipeline. Raises UsageError or PipelineError."""
        folder, name = posixpath.split(self.path)
        shown_folder = posixpath.join(self.repository.name if self.repository else "", folder)
        files = Files(context.settings, self.repository)
        loop = asyncio.get_running_loop()
        source = PipelineFolder(files, Path(folder), shown_folder, loop)

        def read_and_parse() -> Pipeline:
            shown_path = source.name_of(name)
            data = source.read(name)
            if data is None:
                raise UsageError(
                    f"Cannot read the pipeline file {quoted(shown_path)}. Check its path."
                )
            return parse_pipeline(data, shown_path, source)

        return await asyncio.to_thread(read_and_parse)


async def list_pipelines(context: Context) -> list[PipelineFile]:
    """Return the pipeline files of the workspace and of each repository that the caller sees."""
    scope = context.scope
    workspace = context.settings.workspace
    places: list[Repository | None] = list(scope.repositories)
    workspace_is_repository = any(repository.path == workspace for repository in scope.repositories)
    if scope.whole_workspace and not workspace_is_repository:
        places.insert(0, None)  # None stands for the workspace's own folder.
    listings = await asyncio.gather(*(_list_pipeline_folder(context, place) for place in places))
    return [
        PipelineFile(place, f"{FOLDER}/{name}")
        for place, names in zip(places, listings, strict=True)
        for name in sorted(names)
        if name.lower().endswith(_ENDINGS)
    ]


async def find_pipeline(context: Context, typed: str) -> PipelineFile:
    """Return the pipeline file for `name`, `repository/name`, or the path of a YAML file.

    Raises UsageError if there is none, or several.
    """
    wanted = typed.strip().strip("`\"'")
    files = await list_pipelines(context)
    matches = [file for file in files if file.name.casefold() == wanted.casefold()]
    if not matches:
        matches = [file for file in files if file.stem.casefold() == wanted.casefold()]
    if len(matches) == 1:
        return matches[0]
    if matches:
        names = ", ".join(file.name for file in matches[:_MOST_NAMES_LISTED])
        raise UsageError(f"Several pipelines are called {quoted(wanted)}. Say which one: {names}.")
    if wanted.lower().endswith(_ENDINGS):
        file_at_path = _file_at_path(context, wanted)
        if file_at_path:
            return file_at_path
    hint = (
        suggest_choice(wanted, [file.name for file in files]) if files else f"Add one in {FOLDER}."
    )
    raise UsageError(f"There is no pipeline or file called {quoted(wanted)}. {hint}")


def _file_at_path(context: Context, path: str) -> PipelineFile | None:
    """Return the file that `path` names, without checking that it exists.

    The path starts with a repository's name, or else is relative to the workspace or to the
    caller's only repository. The result is None if none of these applies.
    """
    scope = context.scope
    # The longest name is tried first, since one repository can lie inside another.
    for repository in sorted(scope.repositories, key=lambda repository: -len(repository.name)):
        if path.startswith(f"{repository.name}/"):
            return PipelineFile(repository, path.removeprefix(f"{repository.name}/"))
    if scope.whole_workspace:
        return PipelineFile(None, path)
    if len(scope.repositories) == 1:
        return PipelineFile(scope.repositories[0], path)
    return None


async def _list_pipeline_folder(context: Context, repository: Repository | None) -> list[str]:
    """Return the names in the pipeline folder of a repository, or with None of the workspace."""
    try:
        if repository and repository.revision:
            tree = f"{repository.revision}:{FOLDER}"
            output = await repository.git("ls-tree", "-z", "--name-only", tree, ok=(0, _GIT_FATAL))
            return os.fsdecode(output.stdout).split("\0")
        root = repository.path if repository else context.settings.workspace
        folder = resolve_inside(root, FOLDER)
        return await asyncio.to_thread(os.listdir, folder) if folder else []
    except (OSError, GitError):
        return []
