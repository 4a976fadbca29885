import json
import os
import signal
from pathlib import Path

import pytest

from squid_bot.box import tree
from squid_bot.cli import kill_by_cwd


def worker(tools, folder, before=":"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    return tools.holder("env", "--chdir", folder, before=before)


def test_it_ends_what_works_under_the_folder_and_spares_a_similar_name(tools):
    inside, stubborn = worker(tools, "wt-1/src"), worker(tools, "wt-1", before="trap '' TERM")
    neighbour = worker(tools, "wt-10")
    Path("link").symlink_to("wt-1")
    result = tools.run("kill-by-cwd", "link/", "--grace", "0.3")
    assert result.stdout.startswith(f"ending 2 processes under {tools.folder / 'wt-1'}:")
    assert (inside.wait(), stubborn.wait(), neighbour.poll()) == (-signal.SIGTERM, -signal.SIGKILL, None)


def test_it_spares_its_own_ancestors(tools):
    Path("wt-1").mkdir()
    result = tools.run("sh", "-c", "sh -c 'kill-by-cwd .; echo parent'; echo grandparent", cwd="wt-1")
    assert result.stdout.splitlines()[1:] == ["parent", "grandparent"]


def test_it_works_on_a_deleted_folder(tools):
    left_behind = worker(tools, "wt-1")
    Path("wt-1").rmdir()
    assert (tools.run("kill-by-cwd", "wt-1").returncode, left_behind.wait()) == (0, -signal.SIGTERM)


def test_a_dry_run_only_lists(tools):
    busy = worker(tools, "wt-1")
    listed = json.loads(tools.run("kill-by-cwd", "wt-1", "--dry-run", "--json").stdout)
    assert ([process["pid"] for process in listed], tools.finish(busy)) == ([busy.pid], 0)


@pytest.mark.parametrize(
    "arguments", [["/"], ["~"], ["home/"], ["home/.."], ["to-home"], [""], [], ["wt-1", "--dryrun"], ["wt-1", "--dry"]]
)
def test_it_refuses_the_root_the_home_folder_and_a_mistyped_flag(arguments, monkeypatch, capsys):
    searched = []  # it finds nothing, so even a broken guard could end nothing
    monkeypatch.setattr(kill_by_cwd, "working_under", lambda folder: searched.append(folder) or [])
    Path("to-home").symlink_to("home")
    with pytest.raises(SystemExit) as ended:
        kill_by_cwd.main(arguments)
    assert (ended.value.code, searched, len(capsys.readouterr().err.splitlines())) == (2, [], 1)


def test_a_stored_process_id_that_now_belongs_to_another_process_is_not_signalled(tools):
    newcomer = worker(tools, "wt-1")
    now = tree.member(newcomer.pid)
    tree.send(now._replace(born=now.born - 1), signal.SIGKILL)
    tree.send(now, signal.SIGTERM)
    assert (now.parent, newcomer.wait()) == (os.getpid(), -signal.SIGTERM)
