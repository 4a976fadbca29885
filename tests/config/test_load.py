import pytest

from squid_bot.config.load import load_config
from squid_bot.config.source import find_config
from squid_bot.errors import UsageError

CLEAN = """\
[repository]
slug = "owner/repo"
forge = "github"

[shepherd]
required_checks = ["test", "lint"]
poll_interval_seconds = 600

[checks.Test]
run = ["pytest", " -q"]
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "squid-bot.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(tmp_path / "squid-bot.toml")

    return load


def test_reads_names_and_arguments_exactly(load):
    config = load(CLEAN)
    assert config.shepherd.required_checks == ("test", "lint")
    assert config.checks["Test"].run == ("pytest", " -q")


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.replace("[shepherd]", "[ Shepherd ]").replace("slug", "SLUG").replace('"github"', '" GitHub"'),
        CLEAN.replace('"test"', '"test "').replace("owner/repo", " owner/repo "),
        CLEAN.replace("shepherd", "integrase"),
        CLEAN.replace(" ", "\xa0"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, saved):
    assert load(saved) == load(CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[promoter]\n\nmax_worker = 2", r"line 3: promoter.max_worker: unknown key.*`max_workers`"),
        ("[promotor]\nagent = 'x'", r"line 1: promotor: unknown key.*`promoter`"),
        ("[checks.a]\nrun = 'x'\n[checks.b]\nrum = 'x'", r"line 4: checks.b.rum: unknown key.*`run`"),
        ("[checks.a]\ndraft = true", r"line 1: checks.a: needs `run`"),
        ("[promoter]\nmax_workers = 'two'", r"line 2: promoter.max_workers: expected `int`, got `str`"),
        ("[promoter]\nmax_workers = -1", r"line 2: promoter.max_workers: expected `int` >= 0"),
        ("[promoter]\nreview = 'nobody'", r"line 2: .*'nobody' is not one of agent, checks, owner"),
        ("[shepherd]\n[integrase]", r"line 2: .*given twice"),
        ("[promoter\n", r"not valid TOML.*line 1"),
        ("[repro.rules]\n'(' = 'x'", r"not a regular expression"),
        ("a = 1".encode("utf-16"), r"not UTF-8"),
        pytest.param("#" * (2 << 20), r"larger than 1 MiB", id="huge"),
    ],
)
def test_a_broken_file_gets_a_message_that_names_the_cause(load, text, message):
    with pytest.raises(UsageError, match=message):
        load(text)


def test_the_environment_beats_the_file(load, monkeypatch):
    for name, value in {"SQUID_BOT_REPO": "a/b", "FLAKY": "x, y,", "CI_SHEPHERD_MAX_IN_FLIGHT": "2"}.items():
        monkeypatch.setenv(name, value)
    config = load(CLEAN)
    assert (config.repository.slug, config.shepherd.flaky, config.shepherd.max_in_flight) == ("a/b", ("x", "y"), 2)


def test_is_found_from_a_folder_below(load, tmp_path):
    load(CLEAN)
    (tmp_path / "a" / "b").mkdir(parents=True)
    assert find_config(str(tmp_path / "a" / "b")) == str(tmp_path / "squid-bot.toml")
