"""What can be set. A field `git_timeout` is `GOFER_GIT_TIMEOUT`, or that key in `gofer.toml`."""

import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Literal

from subagents.permissions import Profile
from subagents.permissions.rules import Rule, parse_rule
from subagents.settings.checks import (
    Ids,
    ModelNames,
    Positive,
    RuleTexts,
    ServerIds,
    ToolNames,
    Url,
    check_forges,
    check_hosts,
    check_named,
    check_window,
    check_zone,
)
from subagents.settings.servers import McpSettings, check_servers
from subagents.settings.values import secret, unprefixed

# The settings that only take permissions away. Every source adds to them.
GUARDS = ("deny", "ask", "denied_tools", "subagent_denied_tools")


@dataclass(frozen=True, kw_only=True)
class RepoSettings:
    """A `[repos.NAME]` table."""

    write: bool = False
    # Shell commands. Only the operator gives them, never the repository.
    setup: str | None = None
    test: str | None = None
    # Unset, it is "conventional", with a hint where the log plainly is not.
    commit_style: Literal["conventional", "history"] | None = None

    @property
    def script(self) -> str:
        """Both commands, as someone who approves a run is shown them."""
        return "\n".join(filter(None, (self.setup, self.test)))


@dataclass(frozen=True, kw_only=True)
class Settings:
    workspace: Path
    home: Path
    config: Path | None = None
    database_url: str | None = field(default=None, repr=False)

    discord_token: str | None = secret()
    guild_ids: ServerIds = ()
    role_ids: Ids = ()
    message_content: bool = False

    discovery_depth: Annotated[int, Positive] = 4
    git_timeout: Annotated[float, Positive] = 15.0
    git_concurrency: Annotated[int, Positive] = 8

    anthropic_api_key: str | None = secret()
    anthropic_base_url: Url | None = unprefixed()
    openai_api_key: str | None = secret()
    openai_base_url: Url | None = unprefixed()
    model: str | None = None
    subagent_model: str | None = None
    models: dict[str, str] = field(default_factory=dict)
    model_timeout: Annotated[float, Positive] = 60.0
    # For agents. Unset, each model does as it would.
    thinking: Literal["off", "low", "medium", "high"] | None = None
    # What the local server holds of a prompt and its reply together.
    context_tokens: Annotated[int, check_window] | None = None

    cache_hours: float = 24.0
    cache_megabytes: float = 20.0
    trace_days: float = 7.0
    max_traces: int = 1000

    summary_prompt: str | None = None
    # Dollars for all parts of one review.
    review_budget: Annotated[float, Positive] = 0.10
    # Keep a process ready for the terminal's errands.
    warm: bool = False

    max_concurrent_subagents: Annotated[int, Positive] = 5
    subagent_timeout: Annotated[float, Positive] = 300.0
    enable_parallel_subagents: bool = True
    show_subagent_progress: bool = True
    # 1: subagents do not delegate. 0: nobody does.
    max_subagent_depth: int = 1
    max_subagent_tokens: Annotated[int, Positive] = 500_000
    max_subagent_calls: Annotated[int, Positive] = 20
    subagent_allowed_tools: ToolNames = ()
    subagent_denied_tools: RuleTexts = ()

    max_chat_turns: Annotated[int, Positive] = 40
    compaction_tokens: Annotated[int, Positive] = 60_000
    compaction_tools: ToolNames = ()

    profile: Profile = "standard"
    allow: RuleTexts = ()
    ask: RuleTexts = ()
    deny: RuleTexts = ()
    # With none named, every tool is allowed.
    allowed_tools: ToolNames = ()
    denied_tools: ToolNames = ()
    # The models that an agent may choose for an errand.
    allowed_models: ModelNames = ()
    approval_timeout: Annotated[float, Positive] = 300.0

    mcp: Annotated[dict[str, McpSettings], check_servers] = field(default_factory=dict)

    shell_timeout: Annotated[float, Positive] = 120.0
    sandbox_network: bool = False
    # Further folders that the shell may read, such as a toolchain's.
    sandbox_paths: tuple[Path, ...] = ()

    # For all conversations' checkouts together, and how long one may lie idle.
    checkout_megabytes: Annotated[float, Positive] = 10_000.0
    checkout_days: Annotated[float, Positive] = 7.0
    # For a repository's `setup`, and again for its `test`.
    test_timeout: Annotated[float, Positive] = 900.0
    # For each process of either.
    test_megabytes: Annotated[float, Positive] = 8000.0
    # Unset, it is one for each core, up to four.
    max_concurrent_tests: Annotated[int, Positive] | None = None
    # For one bisect, or one repository's radar test.
    max_test_runs: Annotated[int, Positive] = 60
    test_search_timeout: Annotated[float, Positive] = 7200.0

    # Bots and webhooks that may talk to Gofer.
    bot_ids: Annotated[Ids, check_named] = ()
    # Work that takes longer than this moves to a thread.
    thread_seconds: float = 15.0

    # Seconds of silence after which a process on another machine counts as dead.
    worker_timeout: Annotated[float, Positive] = 30.0

    snapshot_days: Annotated[float, Positive] = 3.0
    share_file_megabytes: Annotated[float, Positive] = 1.0
    share_seconds: Annotated[float, Positive] = 30.0
    share_machine: str | None = None
    timezone: Annotated[str, check_zone] = "UTC"

    # Dollars for each server, and for each user within one.
    daily_budget: float = 5.0
    monthly_budget: float = 50.0
    user_daily_budget: float = 2.0
    user_monthly_budget: float = 20.0
    # Dollars per million tokens that budgets count for a model with no published price.
    assumed_price: float = 5.0
    runs_per_minute: Annotated[int, Positive] = 30

    retention_days: Annotated[float, Positive] = 90.0

    log_level: Literal["debug", "info", "warning", "error"] = "info"
    # Unset, it is text on a terminal and JSON anywhere else.
    log_format: Literal["text", "json"] | None = None
    # Not OTEL_EXPORTER_OTLP_ENDPOINT, which is often set for the sake of other programs.
    otlp_endpoint: Url | None = None

    github_token: str | None = secret()
    github_api_url: Url | None = unprefixed()
    forges: Annotated[tuple[str, ...], check_forges] = ()
    gitea_token: str | None = secret()
    # A review that was asked for this long ago is overdue.
    review_hours: Annotated[float, Positive] = 24.0
    repos: dict[str, RepoSettings] = field(default_factory=dict)

    mirror_hosts: Annotated[tuple[str, ...], check_hosts] = ()
    mirror_megabytes: Annotated[float, Positive] = 2000.0
    mirror_timeout: Annotated[float, Positive] = 600.0
    mirror_fetch_seconds: Annotated[float, Positive] = 120.0
    branch_days: Annotated[float, Positive] = 30.0

    # What loading had to say, and which fields someone set. Neither can be set itself.
    warnings: tuple[str, ...] = field(default=(), metadata={"derived": True})
    given: frozenset[str] = field(default=frozenset(), metadata={"derived": True})
    # The workspace of the weakest source that names one: the usual one, whatever overrides it.
    named_workspace: Path | None = field(default=None, metadata={"derived": True})

    @property
    def github_api(self) -> str:
        return (self.github_api_url or "https://api.github.com").rstrip("/")

    @property
    def github_origin(self) -> str:
        """Where the repositories of that API are: the one place that git sends the token to."""
        scheme, _, host = self.github_api.lower().split("/")[:3]
        host = re.sub(r"^api\.(?=github\.com$|.*\.ghe\.com$)", "", host.removesuffix(":443"))
        return f"{scheme}//{host}"

    def secrets(self) -> list[str]:
        values = [getattr(self, item.name) for item in fields(self) if "secret" in item.metadata]
        values += (value for server in self.mcp.values() for value in server.secrets())
        return [value for value in values if value]

    def rules(self) -> list[tuple[str, Rule]]:
        """Every rule and listed tool, after the name of its setting."""
        names = (item.name for item in fields(self) if item.type in (RuleTexts, ToolNames))
        return [(name, parse_rule(text)) for name in names for text in getattr(self, name)]
