"""The typed shape of squid-bot.toml, with every default."""

from fnmatch import fnmatchcase
from typing import Annotated, Literal

from msgspec import Meta, field

from squid_bot.config.comms import Comms
from squid_bot.config.typed_toml import Amount, Count, Name, PositiveAmount, PositiveCount, Section
from squid_bot.config.typed_toml import Command as Command

Review = Literal["agent", "owner", "checks"]
MergeMethod = Literal["squash", "merge", "rebase"]
MERGE_METHODS: tuple[MergeMethod, ...] = ("squash", "merge", "rebase")  # in order of preference

CHECK_TIMEOUT_SECONDS = 1800
# What decides which checks run, and what agents are told. A pattern with no slash matches in any folder.
PROTECTED_PATHS = (
    *(".github/workflows/*", ".github/actions/*", ".gitlab-ci.yml", ".circleci/*", ".ci/*", "Jenkinsfile"),
    *(".gitea/workflows/*", ".gitea/actions/*", ".forgejo/workflows/*", ".forgejo/actions/*"),
    *("squid-bot.toml", "CODEOWNERS", ".gitmodules", ".lfsconfig", ".mcp.json", ".github/copilot-instructions.md"),
    *("AGENTS.md", "CLAUDE.md", "GEMINI.md", ".cursorrules", ".claude/*", ".codex/*", ".cursor/*", ".gemini/*"),
    *("AGENTS.override.md", "QWEN.md", ".qwen/*", ".goosehints", "opencode.json", "opencode.jsonc", ".opencode/*"),
)


STATUS_PREFIX = "squid/"  # begins the names of `[checks]` on a hosted forge


class RepositorySettings(Section, frozen=True):
    slug: Annotated[str, Meta(pattern=r"^[\w.-]+/[\w.-]+$")] | None = None
    forge: Literal["local", "github", "gitea"] | None = None
    base: Name | None = None
    run_checks: bool | None = None
    url: Name | None = None


class Shepherd(Section, frozen=True):
    required_checks: tuple[Name, ...] = ()
    poll_interval_seconds: PositiveAmount = 600
    state_path: Name | None = None
    may_skip: tuple[Name, ...] = ()
    ignore_checks: tuple[Name, ...] = ()
    flaky: tuple[Name, ...] = ()
    rerun_spacing_seconds: Amount = 900
    matrix_workflow: Name | None = None
    verify: Command | None = None
    verify_forks: bool = False
    on_red_main: Literal["repair", "revert", "wait"] = "repair"
    max_unverified_merges: PositiveCount = 8
    merge_method: MergeMethod | None = None  # by default, the first that the repository allows
    trusted_bots: tuple[Name, ...] = ()
    max_in_flight: PositiveCount = 4
    fixer: Command | None = None
    max_fixers: Count = 1

    def lists_as_ignored(self, check: str) -> bool:
        return any(check == pattern or fnmatchcase(check, pattern) for pattern in self.ignore_checks)


class Supervisor(Section, frozen=True):
    """Checked here for spelling. `config.supervisor` reads it, without this module's imports."""

    lock_dir: Name | None = None
    heavy_slots: PositiveCount | None = None
    thresholds: dict[str, Amount] = field(default_factory=dict)


class PromoterSettings(Section, frozen=True):
    agent: Name | Annotated[tuple[Name, ...], Meta(min_length=1)] | None = None
    max_workers: Count = 2
    tiers: Annotated[tuple[Name, ...], Meta(min_length=1)] = ("squid:urgent", "squid:ready")
    review: Review | None = None
    reviewer: Name | None = None
    setup: Command | None = None
    teardown: Command | None = None
    copy_files: tuple[Name, ...] = ()
    pass_env: tuple[Name, ...] = ()
    setup_env: tuple[Name, ...] = ()
    setup_readable: tuple[Name, ...] = ()
    reuse_checkouts: bool = True
    ramp_seconds: Amount = 5
    max_usage: Annotated[float, Meta(gt=0, le=1)] = 0.8
    max_run_usd: PositiveAmount = 10
    max_day_usd: PositiveAmount = 50
    max_run_minutes: PositiveAmount = 90
    max_silent_minutes: PositiveAmount = 20
    max_unchanged_minutes: PositiveAmount = 45
    plans: Literal["auto", "ask"] = "auto"
    max_fix_runs: Count = 4
    max_open_prs: PositiveCount = 10
    protected_paths: tuple[Name, ...] = PROTECTED_PATHS
    allowed_paths: tuple[Name, ...] = ()
    sandbox: Literal["auto", "required", "off"] | bool = "auto"  # true and false are "required" and "off"
    sandbox_readable: tuple[Name, ...] = ()
    sandbox_writable: tuple[Name, ...] = ()
    sandbox_hidden: tuple[Name, ...] = ()
    brief_template: Name | None = None
    rules_file: Name = "AGENTS.md"
    max_lessons_bytes: PositiveCount = 4000
    keep_logs_days: PositiveAmount = 14


class PullRequestStyle(Section, frozen=True):
    title: Name = "{title}"
    signoff: bool = False
    sign: bool = False
    author: Annotated[str, Meta(pattern=r"^[^<>\n]+ <[^<>\s]+>$")] | None = None
    before_commit: Command | None = None


class Prices(Section, frozen=True):
    """US dollars for a million tokens. The defaults are a guess at a large model's, to be replaced."""

    input: Amount = 3
    cached_input: Amount = 0.3
    output: Amount = 15


class AgentSettings(Section, frozen=True):
    command: Command | None = None
    kind: Literal["claude", "codex", "gemini", "cursor", "acp"] | None = None  # by default, its name
    program: Name | None = None
    model: Name | None = None
    args: tuple[str, ...] = ()
    prices: Prices = Prices()
    pass_env: tuple[Name, ...] = ()
    sandbox_readable: tuple[Name, ...] = ()


class CheckSettings(Section, frozen=True):
    run: Command
    draft: bool = False
    timeout_seconds: PositiveAmount = CHECK_TIMEOUT_SECONDS


class KindLabels(Section, frozen=True):
    fix: tuple[Name, ...] = ("bug",)
    feature: tuple[Name, ...] = ("enhancement",)
    refactor: tuple[Name, ...] = ("refactor",)
    tests: tuple[Name, ...] = ("tests",)
    docs: tuple[Name, ...] = ("documentation",)
    chore: tuple[Name, ...] = ("chore",)


class Evidence(Section, frozen=True):
    test: Command | None = None
    junit: Annotated[str, Meta(pattern=r"^(?!/|.*\.\./|\s*$)")] | None = None  # a pattern, inside the checkout
    labels: KindLabels = KindLabels()


class Repro(Section, frozen=True):
    rules: dict[str, Name] = field(default_factory=dict)


class Temporal(Section, frozen=True):
    address: Name | None = None
    namespace: Name = "default"
    fleet: Name | None = None
    remote: Name | None = None
    heartbeat_timeout_seconds: Annotated[float, Meta(ge=2)] = 90
    checkpoint_seconds: PositiveAmount = 60
    tls: bool | None = None  # by default, on if any of the following is given
    server_name: Name | None = None
    ca_file: Name | None = None
    cert_file: Name | None = None
    key_file: Name | None = None
    api_key_file: Name | None = None


class Config(Section, frozen=True):
    repository: RepositorySettings = RepositorySettings()
    shepherd: Shepherd = Shepherd()
    supervisor: Supervisor = Supervisor()
    promoter: PromoterSettings = PromoterSettings()
    pull_request: PullRequestStyle = PullRequestStyle()
    agents: dict[str, AgentSettings] = field(default_factory=dict)
    checks: dict[str, CheckSettings] = field(default_factory=dict)
    evidence: Evidence = Evidence()
    repro: Repro = Repro()
    temporal: Temporal = Temporal()
    comms: Comms = field(default_factory=Comms)

    @property
    def agent_names(self) -> tuple[str, ...]:
        """The agents in order of preference. With none chosen: the only one defined, else Claude Code."""
        chosen = self.promoter.agent
        if chosen is None:
            return tuple(self.agents) if len(self.agents) == 1 else ("claude",)
        return (chosen,) if isinstance(chosen, str) else chosen

    @property
    def reviewer_names(self) -> tuple[str, ...]:
        return (self.promoter.reviewer,) if self.promoter.reviewer else self.agent_names
