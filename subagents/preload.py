"""Loads ahead of time what Gofer loads on first use, for the bot or a process that will fork.

Nothing here may start a thread, read the settings or open a connection.
"""

from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from pkgutil import iter_modules, walk_packages

_PACKAGES = (
    "base",
    "secrets",
    "git",
    "permissions",
    "settings",
    "store",
    "core",
    "runner",
    "forges",
    "admin",
    "mirrors",
    "undo",
    "sandbox",
    "checkouts",
    "inputs",
    "radar",
    "testing",
    "team",
    "errands",
    "jobs",
    "tools",
    "agents",
    "conversations",
    "pipelines",
)
# Importing Alembic's `env.py` would run the migrations. Landlock's supervisor and the test runners'
# hooks run in other processes, and need libraries that Gofer's own may lack.
_NOT_IMPORTED = {"migrations", "supervisor", "gofer_hooks"}
# These need the SDKs of MCP and ACP, which take 55 MB, and only some settings call for them.
_LOADED_ON_DEMAND = (
    "subagents.agents.outside.",
    "subagents.tools.served",
    "subagents.tools.servers.connection",
    "subagents.tools.servers.listing",
)
_LIBRARIES = (
    "anthropic.resources.beta.messages",
    "pydantic_ai.models.anthropic",
    "openai.resources.chat.chat",
    "openai.resources.responses.responses",
    "pydantic_ai.models.openai",
    "anyio._backends._asyncio",
    "opentelemetry.propagate",
    "sqlalchemy.dialects.sqlite",
    "alembic.command",
    "bm25s",
    "rapidfuzz",
    "imagesize",
    "dotenv.parser",
    "platformdirs",
    "tomllib",
    "yaml",
    "webencodings",
)


def import_own_code() -> Iterator[None]:
    """Import Gofer's packages, yielding after each module so that the caller can stop."""
    for package in (f"subagents.{name}" for name in _PACKAGES):
        for module in walk_packages(import_module(package).__path__, f"{package}."):
            is_importable = _NOT_IMPORTED.isdisjoint(module.name.split("."))
            if is_importable and not module.name.startswith(_LOADED_ON_DEMAND):
                import_module(module.name)
                yield


def preload() -> Iterator[None]:
    """Import Gofer's packages and their libraries, yielding after each so the caller can stop."""
    yield from import_own_code()
    grammars = [module.name for module in iter_modules() if module.name.startswith("tree_sitter_")]
    for name in (*_LIBRARIES, *grammars):
        with suppress(ImportError):  # A later release may move the module, which only costs time.
            import_module(name)
        yield
    _build_caches()
    yield
    with suppress(ImportError):
        _build_reply_types()


def _build_caches() -> None:
    """Build what is built on first use: the ORM's mappers, prices, TLS and the secret patterns."""
    from genai_prices.data_snapshot import get_snapshot
    from sqlalchemy.orm import configure_mappers

    from subagents.runner.prices import price
    from subagents.runner.providers import tls_context
    from subagents.secrets.shapes import SHAPES
    from subagents.secrets.sieve import sift
    from subagents.settings.model_names import ModelName

    configure_mappers()
    price(ModelName("openai", "gpt-4o-mini"), 1, 1)
    with suppress(LookupError):  # An unknown address compiles the pattern of every provider.
        get_snapshot().find_provider(None, None, "https://unknown.invalid")
    tls_context()
    sift("")
    for shape in SHAPES:
        _ = shape.pattern


def _build_reply_types() -> None:
    """Have the providers' SDKs build the types of their streams, as for a first reply."""
    from anthropic._models import construct_type
    from anthropic.types.beta import BetaRawMessageStreamEvent
    from openai.types.chat import ChatCompletionChunk

    construct_type(value={"type": "message_stop"}, type_=BetaRawMessageStreamEvent)
    ChatCompletionChunk.model_rebuild()
