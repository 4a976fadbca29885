import codecs
import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from squid_bot.cli.exits import exit_code_of
from squid_bot.cli.report import report_command
from squid_bot.clock import DAY
from squid_bot.fleet.repository import Repository
from tests.support.fleet import settle
from tests.support.history import Past

METRICS, DASHBOARD = Path("out/metrics.json"), Path("out/dashboard.svg")


def report(*arguments):
    """In this process, which spares each test the import of matplotlib."""
    arguments = ["--out=out", "--days=2", *arguments]
    return exit_code_of("squid-bot", lambda: report_command.main(arguments, standalone_mode=False))


def words():
    return [element.text for element in ElementTree.parse(DASHBOARD).iter("{http://www.w3.org/2000/svg}text")]


def total(name, text):
    return sum(day[name] or 0 for day in json.loads(text)["days"].values())


def test_a_repository_with_no_runs_or_merges_gets_a_picture_that_says_so(github):
    title = "<b>R&D</b> | $x^$ \x1b[31m測試"
    assert report("--title", title) == 0
    assert words()[0] == "<b>R&D</b> | $x^$ 測試"
    assert "No pull request was merged and no workflow ran in these days." in words()
    assert "Workflow runs" not in words()
    assert "prefers-color-scheme: dark" in DASHBOARD.read_text()


def test_the_local_forge_is_reported_with_the_fleets_own_data_and_no_private_text(repo, monkeypatch):
    repo.configure()
    repo.queue("echo hi > new.txt", title="The secret launch")
    settle(repo)
    monkeypatch.chdir(repo.path)
    assert report("--publish") == 0
    published = {name: repo.show(name, "dashboard") for name in ("metrics.json", "dashboard.svg", "report.md")}
    days = json.loads(published["metrics.json"])["days"].values()
    assert sum(day["merged_by_class"]["bot"] for day in days) == 1
    assert sum(day["runs"]["success"] for day in days) >= 1
    assert sum(day["fleet"]["runs"] for day in days if day["fleet"]) == 1
    assert {"Workflow runs", "Agent time", "today*"} <= set(words())
    assert not any(private in text for text in published.values() for private in ("secret", str(repo.path.parent)))


def test_when_the_quota_ends_mid_backfill_it_saves_and_goes_on_next_time(github, capsys):
    past = Past(github)
    past.fill(past.midnight(1), past.midnight(), runs=12, merges=2)
    github.fail("/jobs", 403, "API rate limit exceeded", headers={"Retry-After": "60"})
    assert report() == 0
    assert "Stopped early" in capsys.readouterr().err
    assert total("merged", METRICS.read_text()) == 2
    assert any("still missing" in text for text in words())

    assert report() == 0
    assert "CI queue wait" in words()
    assert not any("still missing" in text for text in words())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"days": {"2026-', "is damaged"),
        (b"", "is damaged"),
        (b"[]", "is damaged"),
        (b'{"repo": "\xff", "days": {}}', "is damaged"),
        (b'{"days": {"2026-01-01": {"merged": -1}}}', "is damaged"),
        (b'{"format": 2, "days": []}', "newer squid-bot"),
        (b'{"repo": "acme/other", "days": {}}', "is about acme/other"),
    ],
)
def test_metrics_that_cannot_be_continued_are_named_and_left_as_they_are(github, capsys, content, message):
    METRICS.parent.mkdir()
    METRICS.write_bytes(content)
    assert report() == 2
    assert message in capsys.readouterr().err
    assert METRICS.read_bytes() == content


def test_older_metrics_saved_with_a_bom_and_crlf_keep_their_days(github):
    detail = {"wait_median": 4, "reruns": {"runs": 2, "by_workflow": {"CI": 2}}}
    older = {"repo": github.slug, "days": {"2020-02-29": {"merged": 7, "runs": {"total": 9}, "detail": detail}}}
    METRICS.parent.mkdir()
    METRICS.write_bytes(codecs.BOM_UTF8 + json.dumps(older, indent=1).replace("\n", "\r\n").encode())
    assert report() == 0
    kept = json.loads(METRICS.read_text())["days"]["2020-02-29"]
    assert (kept["merged"], kept["runs"]["total"], kept["detail"]["reruns"]["by_workflow"]["CI"]["runs"]) == (7, 9, 2)


def test_new_prefixes_class_earlier_merges_afresh_and_are_remembered(github):
    Past(github).merge(github.now() - 3 * DAY, branch="aider/fix")
    for arguments, agents in (((), 0), (["--agent-branch-prefixes=x/, aider/"], 1), ((), 1)):
        assert report("--days=5", *arguments) == 0
        days = json.loads(METRICS.read_text())["days"].values()
        assert sum(day["merged_by_class"]["agent"] for day in days) == agents


def test_two_writers_publish_at_once_and_neither_erases_the_other(github):
    github.start()
    Past(github).merge(github.now() - DAY)
    Repository(Path.cwd()).store.ledger.add("reverted", 1, "")
    theirs = {"days": {"2020-01-01": {"merged": 5, "fleet": {"reverts": 2}}}}

    def other_writer():
        files = {"metrics.json": json.dumps(theirs), "CNAME": "kept"}
        github.bare.move("dashboard", github.bare.commit_files(None, files, "Publish"))

    github.before("git-receive-pack", other_writer)
    assert report("--publish") == 0
    days = json.loads(github.show("metrics.json", "dashboard"))["days"].values()
    assert sum(day["merged"] for day in days) == 6
    assert sum(day["fleet"]["reverts"] for day in days if day["fleet"]) == 3
    assert github.show("CNAME", "dashboard") == "kept"


@pytest.mark.parametrize("branch", ["main", "--force", "a b", "x..y"])
def test_it_never_publishes_to_the_default_branch_or_to_a_bad_name(github, branch):
    before = github.start().main
    assert report("--publish", f"--branch={branch}") == 2
    assert github.bare.git("for-each-ref", "--format=%(objectname)", "refs/heads") == before


def test_a_repository_on_github_is_not_mistaken_for_the_local_one(repo):
    repo.write({"squid-bot.toml": "[repository]\nforge = 'local'\n"})
    result = repo.run("report", "--repo=acme/widgets")
    assert (result.returncode, "chooses the local forge" in result.stderr) == (2, True)


def test_without_matplotlib_it_says_what_to_install_before_any_request(github, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert report() == 2
    assert "`report` extra" in capsys.readouterr().err
    assert not github.requests


def test_it_does_not_publish_onto_someones_branch_of_the_same_name(github):
    theirs = github.bare.commit_files(github.start().main, {"dashboard.py": "a feature"}, "Begin a dashboard")
    github.bare.move("dashboard", theirs)
    assert (report("--publish"), github.bare.tip("dashboard")) == (1, theirs)


@pytest.mark.parametrize("name", ["report.md", "dashboard.svg"])
def test_it_overwrites_only_files_that_it_wrote(github, name):
    assert (report("--weekly"), report("--weekly")) == (0, 0)
    Path("out", name).write_text("my own")
    assert (report("--weekly"), Path("out", name).read_text()) == (1, "my own")
