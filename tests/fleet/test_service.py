"""One unit for all of the box's repositories."""

from pathlib import Path

from tests.support.repository import Repository
from tests.support.several import anywhere, json_from_anywhere, registered


def units():
    """What each runs, by name."""
    paths = Path.home().glob(".config/systemd/user/*")
    return {path.name: path.read_text().partition(" -m squid_bot ")[2].partition("\n")[0] for path in paths}


def names():
    return [it["name"] for it in json_from_anywhere("repo", "list")]


def test_each_repository_joins_the_same_units(tmp_path):
    first, second = (Repository.create(tmp_path / name) for name in ("first", "second"))
    assert "up --all" in first.squid("service", "install", "--dry-run")
    assert (units(), names()) == ({}, [])
    first.squid("service", "install")
    second.squid("service", "install", *(f"--role={role}" for role in ("fleet", "phone", "worker", "merger")))
    assert names() == ["first", "second"]
    assert units() == {
        "squid-bot-fleet.service": "up --all",
        "squid-bot-phone.service": "comms-bot run --all",
        "squid-bot-worker.service": "worker",
        f"squid-bot-merger-{second.project().paths.root.name}.service": "run",
    }


def test_from_any_folder_it_records_what_each_needs_and_names_a_broken_one(tmp_path, monkeypatch):
    assert (anywhere("service", "install").returncode, units()) == (2, {})
    for name in ("api", "web", "broken"):
        monkeypatch.setenv(f"FOR_{name}", "dummy")
        last = registered(tmp_path, name, promoter=f"pass_env = ['FOR_{name}']")
    last.write({"squid-bot.toml": "["})
    result = anywhere("service", "install")
    recorded = (Path.home() / ".config/squid-bot/fleet.environment").read_text().splitlines()
    assert [line for line in recorded if line.startswith("FOR_")] == ['FOR_api="dummy"', 'FOR_web="dummy"']
    assert (result.returncode, "Nothing is recorded for broken" in result.stdout) == (0, True)


def test_it_says_how_to_disable_the_units_that_would_fight_with_it(tmp_path):
    served, apart = registered(tmp_path, "served"), Repository.create(tmp_path / "apart")
    rival, bystander = (f"squid-bot-fleet-{it.project().paths.root.name}.service" for it in (served, apart))
    Repository(Path.home()).write({f".config/systemd/user/{name}": "[Unit]" for name in (rival, bystander)})
    output = served.squid("service", "install")
    assert (f"systemctl --user disable --now {rival}" in output, bystander in output) == (True, False)


def test_a_repository_that_cannot_be_registered_keeps_a_unit_of_its_own(repo, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("SQUID_BOT_STATE", str(tmp_path / "elsewhere.db"))
        repo.squid("service", "install")
    assert (units(), names()) == ({f"squid-bot-fleet-{repo.project().paths.root.name}.service": "up"}, [])


def test_so_does_one_with_no_checkout(tmp_path, github):
    bare = Repository(tmp_path / "bare")
    bare.write({"squid-bot.toml": f"[repository]\nslug = '{github.slug}'"})
    bare.squid("service", "install")
    assert (list(units().values()), names()) == (["up"], [])
