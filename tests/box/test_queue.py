import fcntl
import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from squid_bot.box import tickets
from squid_bot.errors import TimedOut, UsageError
from tests.support.waiting import eventually


def test_waiters_start_in_the_order_they_came(tools):
    first = tools.holder("heavy-run")
    waiters = [tools.waiter("heavy-run", "sh", "-c", f"echo {number} >> order") for number in range(5)]
    assert "4 ahead" in waiters[-1].said
    tools.finish(first)
    assert [waiter.wait() for waiter in waiters] == [0] * 5
    assert Path("order").read_text().split() == list("01234")


def test_a_wait_can_time_out_and_names_the_holder(tools):
    tools.holder("heavy-run", before=": suite")
    result = tools.run("heavy-run", "--timeout", "0.1", "touch", "ran")
    assert (result.returncode, Path("ran").exists(), len(tools.tickets())) == (124, False, 1)
    assert "gave up waiting for a heavy slot after 0.1 s: held by `sh -c : suite" in result.stderr


def test_an_exclusive_job_waits_for_every_slot_and_is_not_overtaken(tools):
    tools.set(SQUID_BOT_HEAVY_SLOTS=3)
    first = tools.holder("heavy-run")
    alone = tools.waiter("heavy-run", "--exclusive", "sh", "-c", "echo running; read line")
    later = tools.waiter("heavy-run", "true")
    tools.finish(first)
    alone.stdout.readline()
    assert [len(ticket.holds) for ticket in tools.tickets()] == [3, 0]
    assert (tools.finish(alone), later.wait()) == (0, 0)


def test_a_suspended_waiter_is_passed_and_served_when_it_wakes(tools):
    first = tools.holder("heavy-run")
    sleeper = tools.waiter("heavy-run", "true")
    sleeper.send_signal(signal.SIGSTOP)
    os.waitpid(sleeper.pid, os.WUNTRACED)
    os.utime(tools.locks / "queue" / tools.tickets()[-1].id, (0, 0))
    tools.finish(first)
    assert tools.run("heavy-run", "--timeout", "0", "true").returncode == 0
    sleeper.send_signal(signal.SIGCONT)
    assert sleeper.wait() == 0


@pytest.mark.parametrize(
    "command",
    [
        "heavy-run heavy-run",
        "exclusive-lock heavy-run exclusive-lock heavy-run",
        "heavy-run env -u SQUID_BOT_CLAIMS heavy-run",
    ],
)
def test_a_nested_call_passes_through(tools, command):
    assert tools.run(*command.split(), "--timeout", "0", "echo", "ran").stdout == "ran\n"


def test_a_daemon_cannot_pass_through_on_the_word_of_a_finished_job(tools):
    tools.set(SQUID_BOT_CLAIMS=tools.run("heavy-run", "printenv", "SQUID_BOT_CLAIMS").stdout)
    tools.holder("heavy-run")
    assert tools.run("heavy-run", "--timeout", "0", "true").returncode == 124


def test_locks_taken_in_opposite_orders_fail_one_job_rather_than_hang_both(tools):
    one = tools.holder("exclusive-lock", after="heavy-run true")
    other = tools.holder("heavy-run", after="exclusive-lock true")
    print(file=one.stdin, flush=True)
    assert "waiting for" in one.stderr.readline()
    assert "would never end" in other.communicate("\n")[1]
    assert (one.wait(), other.returncode) == (0, 1)


def test_named_locks_exclude_only_their_own_name(tools):
    tools.holder("exclusive-lock", "--name", "database")
    names = ("database", "gpu", "../outside")
    codes = [tools.run("exclusive-lock", "--name", name, "--timeout", "0", "true").returncode for name in names]
    assert codes == [124, 0, 2]


@pytest.mark.parametrize(("wrapper", "file"), [("heavy-run", "heavy.slot1"), ("exclusive-lock", "golden.lock")])
def test_plain_flock_scripts_share_the_locks(tools, wrapper, file):
    tools.locks.mkdir()
    old_script = tools.holder("flock", tools.locks / file)
    job = tools.waiter(wrapper, "flock", "--nonblock", "--conflict-exit-code", "9", tools.locks / file, "true")
    tools.finish(old_script)
    assert job.wait() == 9


def test_a_deleted_lock_file_does_not_make_two_holders(tools):
    tools.claim()
    (tools.locks / "heavy.slot1").unlink()
    with pytest.raises(TimedOut):
        tools.claim()


def test_a_holder_puts_a_deleted_lock_directory_back(tools):
    holder = tools.claim()
    shutil.rmtree(tools.locks)
    holder.mend()
    assert [ticket.holds for ticket in tools.tickets()] == [("heavy.slot1",)]
    assert tickets.is_held(str(tools.locks / "heavy.slot1"))


def test_a_lock_file_that_is_a_symbolic_link_is_refused_and_nothing_is_truncated(tools):
    Path("precious").write_text("work")
    tools.locks.mkdir()
    (tools.locks / "heavy.slot1").symlink_to(tools.folder / "precious")
    with pytest.raises(UsageError, match="symbolic link"):
        tools.claim(timeout=None)
    assert (Path("precious").read_text(), tools.tickets()) == ("work", [])


@pytest.mark.skipif(os.geteuid() == 0, reason="root can write anywhere")
def test_an_unwritable_lock_directory_is_refused(tools):
    tools.locks.mkdir(mode=0o500)
    with pytest.raises(UsageError, match=r"cannot use the lock directory .*Permission denied"):
        tools.claim(timeout=None)


def test_a_look_at_a_slot_does_not_make_it_busy(tools, monkeypatch):
    tools.locks.mkdir()
    with open(tools.locks / "heavy.slot1", "w") as onlooker:
        fcntl.flock(onlooker, fcntl.LOCK_SH)
        monkeypatch.setattr(tickets.time, "sleep", lambda _: onlooker.close())
        assert tools.claim().ticket.holds == ("heavy.slot1",)


# The real entry point, forked from one interpreter so that 200 start-ups stay cheap. A fate is what to kill, and when.
CROWD = """
import os, signal, sys, time
from squid_bot.cli.heavy_run import main

def launch(number):
    if not (front := os.fork()):
        os.setsid()
        main(["sh", "-c", sys.argv[1], str(number), "0.01" if fates[number] == "spared" else "600"])
    return front

def kill(number, front):
    fate = fates[number]
    if fate == "early":
        os.kill(front, signal.SIGKILL)
    elif fate != "spared":
        while not os.path.lexists(f"keeper-{number}"):
            time.sleep(0.005)
        target = {"group": -front, "keeper": int(os.readlink(f"keeper-{number}"))}.get(fate, front)
        os.kill(target, signal.SIGTERM if fate == "terminated" else signal.SIGKILL)

fates, lanes = sys.argv[2:], 8
for lane in range(lanes):
    if not os.fork():
        for number in range(lane, len(fates), lanes):
            front = launch(number)
            time.sleep(number % 5 / 200)
            kill(number, front)
            print(f"{fates[number]}:{os.waitstatus_to_exitcode(os.waitpid(front, 0)[1])}\\n", end="", flush=True)
        os._exit(0)
for _ in range(lanes):
    os.wait()
"""
# A witness that owes nothing to the queue: every process of a job holds one of three other locks until it is dead.
WITNESS = """
for seat in 1 2 3 none; do
    [ $seat = none ] && echo $0 >> overfull
    exec 9> seat-$seat
    flock --nonblock 9 && break
done
[ $1 = 600 ] && setsid sleep 600 &
ln -s $PPID keeper-$0
sleep $1
wait
"""


def test_200_jobs_with_random_kills_never_exceed_the_slots_and_leak_nothing(tools):
    tools.set(SQUID_BOT_HEAVY_SLOTS=3)
    fates = random.Random(1).choices(["spared", "early", "killed", "terminated", "group", "keeper"], k=200)
    crowd = tools.start(sys.executable, "-c", CROWD, WITNESS, *fates, stderr=subprocess.DEVNULL)
    endings = crowd.communicate()[0].split()

    assert (len(endings), endings.count("spared:0")) == (200, fates.count("spared"))
    assert not Path("overfull").exists()
    assert Path("seat-3").exists()
    eventually(lambda: not tools.running())
    assert (tools.tickets(), os.listdir(tools.locks / "queue")) == ([], [])
    assert len(tools.claim(exclusive=True).ticket.holds) == 3
