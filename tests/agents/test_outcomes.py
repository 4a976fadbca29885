"""Each adapter, on the events that its program ends with."""

import json

import pytest

from squid_bot.agents.agent import Ended, Invocation
from squid_bot.agents.catalog import agent_named
from squid_bot.config.schema import AgentSettings, Config, Prices

NOW = 1_800_000_000


@pytest.fixture
def outcome(tmp_path):
    def outcome(agent, *events, exit_code=1, stderr="", config=None):
        (tmp_path / "out").write_text("".join(f"{json.dumps(event)}\n" for event in events) + '{"cut off')
        (tmp_path / "err").write_text(stderr)
        return agent_named(agent, config or Config()).outcome(Ended(exit_code, tmp_path / "out", tmp_path / "err", NOW))

    return outcome


def failure(agent, text):
    return {
        "claude": {"type": "result", "subtype": "success", "is_error": True, "result": text, "total_cost_usd": 0},
        "codex": {"type": "turn.failed", "error": {"message": text}},
        "gemini": {"type": "result", "status": "error", "error": {"message": f"[API Error: {text}]"}},
    }[agent]


@pytest.mark.parametrize(
    ("agent", "text", "kind"),
    [
        ("claude", "You've hit your weekly limit · resets Dec 29, 5:25pm (Europe/Berlin)", "usage_limit"),
        ("claude", "API Error: Request rejected (429) · 30,000 input tokens per minute.", "overloaded"),
        ("claude", "API Error: Repeated 529 Overloaded errors.", "overloaded"),
        ("claude", "Invalid API key · Fix external API key", "logged_out"),
        ("claude", "API Error: Could not load Google Cloud credentials", "logged_out"),
        ("claude", "Credit balance is too low", "logged_out"),
        ("claude", "API Error: Connection refused (ECONNREFUSED)", "offline"),
        ("claude", "Reached maximum budget ($0.012)", "over_budget"),
        ("claude", "No conversation found with session ID: 1", "failed"),
        ("codex", "You\u2019ve hit your usage limit. Try again at 7:25 PM.", "usage_limit"),
        ("codex", "Quota exceeded. Check your plan and billing details.", "logged_out"),
        ("codex", "Your workspace is out of credits. Add credits to continue.", "logged_out"),
        ("codex", "You hit your spend cap set by the owner of your workspace.", "logged_out"),
        ("codex", "To use Codex with your ChatGPT plan, upgrade to Plus.", "logged_out"),
        ("codex", "unexpected status 504 Gateway Timeout", "overloaded"),
        ("codex", "unexpected status 401 Unauthorized: token is expired", "logged_out"),
        ("codex", "exceeded retry limit, last status: 429 Too Many Requests", "overloaded"),
        ("codex", "Selected model is at capacity.", "overloaded"),
        ("codex", "Connection failed: error sending request", "offline"),
        ("gemini", "You have exhausted your capacity on this model. Your quota will reset after 4h.", "usage_limit"),
        ("gemini", "You exceeded your current quota, check your billing details. Please retry in 2s.", "overloaded"),
        ("gemini", "API key expired. Please renew the API key.", "logged_out"),
        ("gemini", "exception TypeError: fetch failed sending request", "offline"),
    ],
)
def test_a_final_error_is_classed(outcome, agent, text, kind):
    assert outcome(agent, failure(agent, text)).kind == kind


def test_errors_that_come_only_on_stderr(outcome):
    no_key = "When using Gemini API, you must specify the GEMINI_API_KEY environment variable."
    monthly = "Error: You've hit your usage limit\nYour limits will reset when your monthly cycle ends on 2/1/2027."
    assert outcome("gemini", exit_code=41, stderr=no_key).kind == "logged_out"
    assert outcome("cursor", stderr=monthly).resets_at == 1801440000


def test_an_agent_that_merely_writes_about_quotas_pauses_nothing(outcome):
    text = "You've hit your usage limit is now shown on a 429."
    assert outcome("claude", {"type": "result", "is_error": False, "result": text, "total_cost_usd": 1}).kind == "done"


def test_claudes_reset_and_usage_come_from_its_limit_event(outcome):
    info = {
        "status": "rejected",
        "resetsAt": NOW + 7,
        "unifiedWindows": {"five_hour": {"utilization": 1, "resetsAt": NOW + 7}},
    }
    ended = outcome("claude", {"type": "rate_limit_event", "rate_limit_info": info}, failure("claude", "usage limit"))
    assert (ended.resets_at, ended.windows[0].share) == (NOW + 7, 1)


def test_a_killed_run_is_priced_from_its_replies_counted_once(outcome):
    reply = {"type": "assistant", "session_id": "s1", "message": {"id": "m", "usage": {"input_tokens": 1_000_000}}}
    ended = outcome("claude", reply, reply, exit_code=143)
    assert (ended.kind, ended.cost.usd, ended.cost.estimated, ended.session) == ("killed", 3, True, "s1")


def test_tokens_are_priced_as_configured(outcome):
    config = Config(agents={"codex": AgentSettings(prices=Prices(input=2, cached_input=1, output=10))})
    usage = {"input_tokens": 3_000_000, "cached_input_tokens": 1_000_000, "output_tokens": 100_000}
    assert outcome("codex", {"type": "turn.completed", "usage": usage}, config=config).cost.usd == 6


def test_exit_zero_without_a_final_event_is_not_done(outcome):
    assert outcome("codex", {"type": "turn.started"}, exit_code=0).kind == "failed"


def test_cursor_needs_no_usage_to_be_done(outcome):
    ended = outcome(
        "cursor", {"type": "result", "is_error": False, "result": "ok", "session_id": "--help"}, exit_code=0
    )
    assert (ended.kind, ended.cost, ended.session) == ("done", None, None)


def test_the_model_and_extra_arguments_go_before_codexs_subcommand():
    config = Config(agents={"big": AgentSettings(kind="codex", model="large", args=("--oss",))})
    assert agent_named("big", config).command(Invocation(session="s1"))[-6:] == (
        "--model",
        "large",
        "--oss",
        "resume",
        "s1",
        "-",
    )


def test_claudes_commands_may_wait_for_a_slot_as_long_as_the_run_lasts():
    variables = agent_named("claude", Config()).fixed_variables(Invocation(seconds=5400))
    assert (variables["BASH_DEFAULT_TIMEOUT_MS"], variables["BASH_MAX_TIMEOUT_MS"]) == ("5400000", "5400000")


def test_cursors_reviewer_only_answers():
    command = " ".join(agent_named("cursor", Config()).command(Invocation(read_only=True)))
    assert ("--mode ask" in command, "--force" in command) == (True, False)


def test_an_agent_that_never_began_cost_nothing_and_one_that_did_an_unknown_sum(outcome):
    began = {"type": "thread.started", "thread_id": "s1"}
    assert (outcome("codex", stderr="Permission denied").cost.usd, outcome("codex", began).cost) == (0, None)


def test_silence_means_no_reply_only_from_a_program_that_prints_its_events(outcome):
    began, reply = (
        {"type": "thread.started", "thread_id": "s1"},
        {"type": "item.started", "item": {"type": "reasoning"}},
    )
    wrapped = Config(agents={"wrapped": AgentSettings(kind="codex", command="my-wrapper")})
    endings = (outcome("codex", began), outcome("codex", began, reply), outcome("wrapped", config=wrapped))
    assert [ended.had_no_reply for ended in endings] == [True, False, False]
