import pytest
from click.testing import CliRunner

from squid_bot import __version__
from squid_bot.cli.main import COMMANDS, command
from tests.support.repository import Repository


def refusal(repo, *arguments):
    result = repo.run(*arguments)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1), result.stderr
    return result.stderr


def test_no_repository(tmp_path):
    assert "not in a git repository" in refusal(Repository(tmp_path), "up")


def test_no_commits(tmp_path):
    Repository(tmp_path).git("init", "--quiet")
    assert "no commits" in refusal(Repository(tmp_path), "up")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"promoter": "max_wrokers = 1"}, "`max_workers`"),
        ({"promoter": "agent = 'clod'"}, "unknown agent 'clod'"),
        ({"promoter": "copy_files = ['../secret']"}, "inside the repository"),
        ({"agents": "[agents.mine]\ncommand = 'no-such-tool --fix'"}, "needs `no-such-tool`"),
        ({"checks": "[checks.test]\nrun = 'no-such-runner'"}, "needs `no-such-runner`"),
        ({"agents": "[agents.mine]\ncommand = './edit.sh now'"}, "./edit.sh, which main does not hold"),
        ({"checks": "[checks.test]\nrun = 'bin/check'"}, "bin/check, which main does not hold"),
        ({"checks": "[checks]\ntest = 'true'"}, "checks.test: expected a table"),
        ({"checks": "[checks.test]\nrun = 'true'\nmax_workers = 1"}, "it belongs under [promoter]"),
        ({"checks": ""}, "no checks"),
        ({"more": "[repository]\nbase = 'trunk'"}, "no branch 'trunk'"),
        ({"more": "[shepherd]\nrequired_checks = ['lint']"}, "names lint"),
    ],
)
def test_a_config_that_cannot_work_is_refused_before_anything_runs(repo, config, message):
    repo.configure(**config)
    assert message in refusal(repo, "up")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["why", "7"], "no issue or pull request #7"),
        (["why", "seven"], "not a number"),
        (["pr", "diff", "7"], "no pull request #7"),
        (["answer", "7", "retry"], "no question 7"),
        (["issue", "add", "  "], "1 to 256 characters"),
        (["issue", "add", "x", "--label", "squid:urgnet"], "the nearest is squid:urgent"),
        (["pr", "label", "7", "shepherd:hodl"], "the nearest is shepherd:hold"),
        (["stauts"], "No such command"),
    ],
)
def test_bad_arguments(repo, arguments, message):
    assert message in refusal(repo, *arguments)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_and_version(name):
    assert CliRunner().invoke(command, [name, "--help"]).output.startswith("Usage:")
    assert CliRunner().invoke(command, [name, "--version"]).output == f"squid-bot {__version__}\n"
