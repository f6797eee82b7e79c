"""Every setting. A field `git_timeout` is `GOFER_GIT_TIMEOUT`, or that key in `gofer.toml`."""

import re
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Literal

from subagents.permissions import Profile
from subagents.permissions.rules import Rule, parse_rule
from subagents.settings.agents import AgentSettings, check_agents
from subagents.settings.checks import (
    Ids,
    ModelNames,
    RuleTexts,
    ServerIds,
    SetupHosts,
    ToolNames,
    Url,
    check_commit_name,
    check_context_size,
    check_email,
    check_forges,
    check_hosts,
    check_key_file,
    check_key_or_file,
    check_no_wildcard,
    check_positive,
    check_report_glob,
    check_test_only,
    check_variables,
    check_zone,
    file_of_key,
)
from subagents.settings.servers import McpSettings, check_servers
from subagents.settings.values import forge_token, key_or_file, secret, unprefixed

# Gofer commits under this address unless the operator gives it another.
GOFER_EMAIL = "gofer@noreply.invalid"
# These settings only take permissions away, so every source adds to them and none overrides.
GUARDS = ("deny", "ask", "denied_tools", "subagent_denied_tools")


@dataclass(frozen=True, kw_only=True)
class RepoSettings:
    """The settings of one repository, from a `[repos.NAME]` table."""

    write: bool = False
    # Whether Gofer's commits get the line that a DCO check wants.
    sign_off: bool = False
    # These four are shell commands. Only the operator gives them, never the repository.
    setup: str | None = None
    test: str | None = None
    lint: str | None = None
    format: str | None = None
    # For a runner that Gofer does not know: a glob for its JUnit XML, and a command with `{tests}`.
    report: Annotated[str, check_report_glob] | None = None
    test_only: Annotated[str, check_test_only] | None = None
    # The variables and the servers that those commands and the agent's shell get.
    env: Annotated[dict[str, str], check_variables] = field(default_factory=dict)
    services: tuple[Literal["postgres", "redis"], ...] = ()
    # If this is unset, the style is "conventional", with a hint where the log plainly is not.
    # Gofer's own commits then follow the log.
    commit_style: Literal["conventional", "history"] | None = None

    @property
    def script(self) -> str:
        """Return all that a run starts, in order, as it is shown to someone who approves it."""
        services = f"# With {' and '.join(self.services)}" if self.services else None
        commands = (services, self.setup, self.format, self.test, self.test_only, self.lint)
        return "\n".join(filter(None, commands))

    @property
    def can_choose_tests(self) -> bool:
        """Whether single tests can be run. With `report`, Gofer does not know the runner."""
        return bool(self.test_only) or not self.report

    def for_search(self) -> "RepoSettings":
        """Return these settings without `format` and `lint`, which no search runs."""
        return replace(self, format=None, lint=None)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All of Gofer's settings, as `load_settings` has read and checked them."""

    workspace: Path
    home: Path
    config: Path | None = None
    database_url: str | None = field(default=None, repr=False)

    discord_token: str | None = secret()
    guild_ids: ServerIds = ()
    role_ids: Ids = ()
    message_content: bool = False

    discovery_depth: Annotated[int, check_positive] = 4
    git_timeout: Annotated[float, check_positive] = 15.0
    git_concurrency: Annotated[int, check_positive] = 8

    anthropic_api_key: str | None = secret()
    anthropic_base_url: Url | None = unprefixed()
    openai_api_key: str | None = secret()
    openai_base_url: Url | None = unprefixed()
    model: str | None = None
    subagent_model: str | None = None
    models: dict[str, str] = field(default_factory=dict)
    model_timeout: Annotated[float, check_positive] = 60.0
    # How much agents' models reason. If this is unset, each model uses its own default.
    thinking: Literal["off", "low", "medium", "high"] | None = None
    # The tokens that the local server has room for, in a prompt and its reply together.
    context_tokens: Annotated[int, check_context_size] | None = None

    cache_hours: float = 24.0
    cache_megabytes: float = 20.0
    trace_days: float = 7.0
    max_traces: int = 1000

    summary_prompt: str | None = None
    # Dollars for all parts of one review, and as many for the tests that reproduce its findings.
    review_budget: Annotated[float, check_positive] = 0.10
    # Keep a process ready for the terminal's errands.
    warm: bool = False

    max_concurrent_subagents: Annotated[int, check_positive] = 5
    subagent_timeout: Annotated[float, check_positive] = 300.0
    enable_parallel_subagents: bool = True
    show_subagent_progress: bool = True
    # At 1, subagents do not delegate further. At 0, no agent delegates.
    max_subagent_depth: int = 1
    max_subagent_tokens: Annotated[int, check_positive] = 500_000
    max_subagent_calls: Annotated[int, check_positive] = 20
    subagent_allowed_tools: ToolNames = ()
    subagent_denied_tools: RuleTexts = ()

    max_chat_turns: Annotated[int, check_positive] = 40
    compaction_tokens: Annotated[int, check_positive] = 60_000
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
    approval_timeout: Annotated[float, check_positive] = 300.0

    mcp: Annotated[dict[str, McpSettings], check_servers] = field(default_factory=dict)
    agents: Annotated[dict[str, AgentSettings], check_agents] = field(default_factory=dict)

    shell_timeout: Annotated[float, check_positive] = 120.0
    sandbox_network: bool = False
    # Let the bot's agents use a shell where there is no sandbox. It can read the bot's keys.
    unconfined_shell: bool = False
    # Further folders that the shell may read, such as a toolchain's.
    sandbox_paths: tuple[Path, ...] = ()
    # The hosts that `setup` may reach besides the package registries.
    setup_hosts: SetupHosts = ()

    # The room for all conversations' checkouts together, and how long a checkout may lie idle.
    checkout_megabytes: Annotated[float, check_positive] = 10_000.0
    checkout_days: Annotated[float, check_positive] = 7.0
    # The seconds allowed for a repository's `setup`, and again for its `test`.
    test_timeout: Annotated[float, check_positive] = 900.0
    # These three limit one confined command as a whole, with all the processes that it starts.
    test_megabytes: Annotated[float, check_positive] = 8000.0
    test_disk_megabytes: Annotated[float, check_positive] = 20_000.0
    test_processes: Annotated[int, check_positive] = 1000
    # If this is unset, one test runs for each core, up to four.
    max_concurrent_tests: Annotated[int, check_positive] | None = None
    # These two limit one bisect, one flaky test's diagnosis, or one repository's radar test.
    max_test_runs: Annotated[int, check_positive] = 60
    test_search_timeout: Annotated[float, check_positive] = 7200.0

    # Bots and webhooks that may talk to Gofer.
    bot_ids: Annotated[Ids, check_no_wildcard] = ()
    # Work that takes longer than this moves to a thread.
    thread_seconds: float = 15.0

    # Seconds of silence after which a process on another machine counts as dead.
    worker_timeout: Annotated[float, check_positive] = 30.0

    snapshot_days: Annotated[float, check_positive] = 3.0
    share_file_megabytes: Annotated[float, check_positive] = 1.0
    share_seconds: Annotated[float, check_positive] = 30.0
    share_machine: str | None = None
    timezone: Annotated[str, check_zone] = "UTC"

    # Dollars for each server, and for each user within one.
    daily_budget: float = 5.0
    monthly_budget: float = 50.0
    user_daily_budget: float = 2.0
    user_monthly_budget: float = 20.0
    # Dollars per million tokens that budgets count for a model with no published price.
    assumed_price: float = 5.0
    runs_per_minute: Annotated[int, check_positive] = 30

    retention_days: Annotated[float, check_positive] = 90.0

    log_level: Literal["debug", "info", "warning", "error"] = "info"
    # If this is unset, logs are text on a terminal and JSON anywhere else.
    log_format: Literal["text", "json"] | None = None
    # This is not OTEL_EXPORTER_OTLP_ENDPOINT, which is often set for the sake of other programs.
    otlp_endpoint: Url | None = None

    github_token: str | None = forge_token()
    gitea_token: str | None = forge_token()
    gitlab_token: str | None = forge_token()
    github_api_url: Url | None = unprefixed()
    # With both of these, Gofer signs in as a GitHub App, and `github_token` is not used.
    github_app_id: str | None = unprefixed()
    github_app_key: Annotated[str, check_key_or_file] | None = key_or_file()
    forges: Annotated[tuple[str, ...], lambda entries: check_forges(entries, FORGE_WORDS)] = ()
    # Gofer's own commits are made under this name and address, and signed with this SSH key.
    commit_name: Annotated[str, check_commit_name] = "Gofer"
    commit_email: Annotated[str, check_email] = GOFER_EMAIL
    signing_key: Annotated[Path, check_key_file] | None = None
    # A review that was asked for this long ago is overdue.
    review_hours: Annotated[float, check_positive] = 24.0
    # What one approval of See it through covers.
    see_through_rounds: Annotated[int, check_positive] = 5
    see_through_budget: Annotated[float, check_positive] = 1.0
    repos: dict[str, RepoSettings] = field(default_factory=dict)

    mirror_hosts: Annotated[tuple[str, ...], check_hosts] = ()
    mirror_megabytes: Annotated[float, check_positive] = 2000.0
    mirror_timeout: Annotated[float, check_positive] = 600.0
    mirror_fetch_seconds: Annotated[float, check_positive] = 120.0
    branch_days: Annotated[float, check_positive] = 30.0

    # Loading fills these in: its warnings, and the names of the fields that someone set.
    warnings: tuple[str, ...] = field(default=(), metadata={"derived": True})
    given: frozenset[str] = field(default=frozenset(), metadata={"derived": True})
    # The workspace of the weakest source that names one: the usual one, whatever overrides it.
    named_workspace: Path | None = field(default=None, metadata={"derived": True})

    @property
    def github_api(self) -> str:
        return (self.github_api_url or "https://api.github.com").rstrip("/")

    @property
    def github_origin(self) -> str:
        """Return the origin of the GitHub API's repositories. Git sends the token only there."""
        scheme, _, host = self.github_api.lower().split("/")[:3]
        host = re.sub(r"^api\.(?=github\.com$|.*\.ghe\.com$)", "", host.removesuffix(":443"))
        return f"{scheme}//{host}"

    @property
    def has_github_app(self) -> bool:
        return bool(self.github_app_id and self.github_app_key)

    @property
    def key_files(self) -> list[Path]:
        """Return the files of Gofer's private keys, which nothing that it runs may read."""
        # Git also takes the public key's file, and then signs with the private one beside it.
        signing_key = self.signing_key and Path(str(self.signing_key).removesuffix(".pub"))
        files = [signing_key, file_of_key(self.github_app_key)]
        return [file for file in files if file]

    @property
    def default_agent(self) -> str | None:
        """Return the outside agent that gets Fix it and See it through, if there is one."""
        names = [name for name, agent in self.agents.items() if agent.default]
        return names[0] if names and self.max_subagent_depth else None

    def secrets(self) -> list[str]:
        """Return every key and token in the settings, those of MCP servers included."""
        values = [getattr(self, item.name) for item in fields(self) if "secret" in item.metadata]
        values += (value for server in self.mcp.values() for value in server.secrets())
        return [value for value in values if value]

    def rules(self) -> list[tuple[str, Rule]]:
        """Return every rule and listed tool, each paired with the name of its setting."""
        names = (item.name for item in fields(self) if item.type in (RuleTexts, ToolNames))
        return [(name, parse_rule(text)) for name in names for text in getattr(self, name)]


# The kinds of forge, as GOFER_FORGES and the folders in `forges` name them.
FORGE_WORDS = tuple(
    item.name.removesuffix("_token") for item in fields(Settings) if "forge" in item.metadata
)
