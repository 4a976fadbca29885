import os
import shutil
import signal
import subprocess
import sys
import termios
from fcntl import LOCK_EX, flock, ioctl
from pathlib import Path

import psutil
import pytest

from squid_bot.box.heavy import SHARE_VARIABLES, TOOL_VARIABLES
from squid_bot.box.sensors import Sensors
from tests.box.tools import is_gone, process_in
from tests.support.waiting import eventually

CORES = max(1, int(Sensors().cores()))
HIDDEN_GRANDCHILD = "setsid sh -c 'echo $$ > hidden; exec sleep 600' >/dev/null 2>&1 & :"
OUT_OF_MEMORY = "memory_available_kill=1e9,memory_available_kill_gb=1e9"
needs_autogroup = pytest.mark.skipif(not Path("/proc/self/autogroup").exists(), reason="the kernel has no autogroup")
both_wrappers = pytest.mark.parametrize("wrapper", ["heavy-run", "exclusive-lock"])


def variables(result):
    return dict(line.split("=", 1) for line in result.stdout.splitlines())


def group_nice(process):
    return int(Path(f"/proc/{process.pid}/autogroup").read_text().split()[-1])


def script(path, text):
    Path(path).write_text(text)
    Path(path).chmod(0o755)


@both_wrappers
def test_streams_arguments_and_the_exit_code_pass_through(tools, wrapper):
    job = 'cat; echo "$@" >&2; exit 7'
    result = tools.run(wrapper, "--", "sh", "-c", job, "sh", "--timeout", "--", "-h", input="hello")
    assert (result.stdout, result.stderr, result.returncode) == ("hello", "--timeout -- -h\n", 7)


def test_a_job_ended_by_a_signal_exits_as_in_a_shell(tools):
    assert tools.run("heavy-run", "sh", "-c", "kill -KILL $$").returncode == 137


def test_the_job_has_the_callers_signal_settings_and_descriptors(tools):
    job = "grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd"
    direct, wrapped = (
        tools.run("sh", "-c", f'trap "" HUP; exec 7</dev/null; {wrapper} sh -c "$0"', job).stdout
        for wrapper in ("", "heavy-run")
    )
    assert wrapped == direct
    assert "7" in wrapped.split()


def test_a_script_with_no_interpreter_line_runs(tools):
    script("build", "echo built")
    assert tools.run("heavy-run", "./build").stdout == "built\n"


def test_a_signal_reaches_the_job_which_decides_what_it_means(tools):
    job = tools.start("heavy-run", "sh", "-c", "trap 'exit 42' TERM; echo running; while :; do sleep 0.05; done")
    job.stdout.readline()
    job.terminate()
    assert job.wait() == 42


def test_suspending_the_wrapper_suspends_the_job(tools):
    job = tools.holder("heavy-run", before="echo $$ > pid")
    job.send_signal(signal.SIGTSTP)
    stopped = (process_in("pid"), psutil.Process(job.pid))
    eventually(lambda: all(process.status() == psutil.STATUS_STOPPED for process in stopped))
    job.send_signal(signal.SIGCONT)
    assert tools.finish(job) == 0


class Terminal:
    def __init__(self, tools, *command):
        self.keyboard, device = os.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), device)
        self.process = tools.start(*command, preexec_fn=lambda: ioctl(0, termios.TIOCSCTTY, 0), **streams)
        os.close(device)
        self.screen = ""

    def type(self, text, once_it_shows):
        while once_it_shows not in self.screen:
            self.screen += os.read(self.keyboard, 1024).decode()
        os.write(self.keyboard, text.encode())


def test_on_a_terminal_the_job_can_prompt_and_hears_ctrl_c_once(tools):
    job = """if True:
        import signal, sys
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGUSR1})
        print("password?", flush=True)
        print("got", open("/dev/tty").readline(), flush=True)
        signal.sigwait({signal.SIGINT})
        print("interrupted", flush=True)
        signal.sigwait({signal.SIGUSR1})
        sys.exit(1 if signal.sigpending() else 0)"""
    terminal = Terminal(tools, "heavy-run", sys.executable, "-c", job)
    terminal.type("secret\n", once_it_shows="password?")
    terminal.type("\x03", once_it_shows="got secret")
    terminal.type("", once_it_shows="interrupted")
    terminal.process.send_signal(signal.SIGUSR1)  # passed on after any second SIGINT would have been
    assert terminal.process.wait() == 0


def test_ctrl_c_stops_the_script_that_called_it(tools):
    terminal = Terminal(tools, "bash", "-c", "heavy-run sh -c 'echo running; exec sleep 600'; touch went-on")
    terminal.type("\x03", once_it_shows="running")
    assert terminal.process.wait() == -signal.SIGINT
    assert not Path("went-on").exists()


@needs_autogroup
def test_on_a_terminal_the_callers_session_keeps_its_priority(tools):
    terminal = Terminal(tools, "bash", "-c", "heavy-run sleep 0.4; echo finished; read line")
    terminal.type("", once_it_shows="finished")
    assert group_nice(terminal.process) == 0


@both_wrappers
def test_a_daemon_that_the_job_leaves_lives_on_without_the_slot(tools, wrapper):
    assert tools.run(wrapper, "sh", "-c", HIDDEN_GRANDCHILD).returncode == 0
    assert tools.run(wrapper, "--timeout", "0", "true").returncode == 0
    assert not is_gone(process_in("hidden"))


@pytest.mark.parametrize(
    ("wrapper", "kill"),
    [
        pytest.param("heavy-run", lambda front: front.kill(), id="killed"),
        pytest.param("heavy-run", lambda front: front.terminate(), id="terminated"),
        pytest.param("heavy-run", lambda front: os.killpg(front.pid, signal.SIGKILL), id="its group killed"),
        pytest.param("heavy-run", lambda front: front.children()[0].kill(), id="its keeper killed"),
        pytest.param("exclusive-lock", lambda front: front.kill(), id="exclusive-lock killed"),
    ],
)
def test_when_the_wrapper_is_killed_the_jobs_tree_goes_and_then_the_slot(tools, wrapper, kill):
    job = tools.holder(wrapper, before=HIDDEN_GRANDCHILD)
    hidden = process_in("hidden")
    following = tools.waiter(wrapper, "sh", "-c", f"grep -s State /proc/{hidden.pid}/status | grep -v zombie")
    kill(psutil.Process(job.pid))
    assert following.communicate()[0] == ""
    assert is_gone(hidden)


def test_the_share_is_in_the_variables_that_tools_read_but_never_over_the_users(tools):
    tools.set(GOMAXPROCS=77, OMP_NUM_THREADS=1)
    given = variables(tools.run("heavy-run", "env"))
    assert given.pop("GOMAXPROCS") == "77"
    assert {given[name] for name in {*SHARE_VARIABLES, *TOOL_VARIABLES} - {"GOMAXPROCS"}} == {str(CORES)}


def test_a_share_that_the_user_chose_is_the_one_that_tools_get(tools):
    tools.set(SQUID_BOT_CORES=77)
    given = variables(tools.run("heavy-run", "env"))
    assert (given["GG_JOB_CORES"], given["CARGO_BUILD_JOBS"]) == ("77", "77")


def test_a_second_job_gets_half_the_cores(tools):
    tools.set(SQUID_BOT_HEAVY_SLOTS=3)
    tools.holder("heavy-run")
    assert variables(tools.run("heavy-run", "env"))["SQUID_BOT_CORES"] == str(max(1, CORES // 2))


def test_a_job_is_nice_and_dies_before_its_wrapper(tools):
    job = tools.holder("heavy-run", before="echo $$ > pid")
    assert process_in("pid").nice() == max(10, os.nice(0))
    scores = [Path(f"/proc/{pid}/oom_score_adj").read_text() for pid in (process_in("pid").pid, job.pid, "self")]
    assert scores[:2] == ["1000\n", scores[2]]


@needs_autogroup
def test_low_priority_follows_a_job_into_new_sessions_and_spares_the_callers(tools):
    job = tools.holder("heavy-run", before=f"echo $$ > pid; {HIDDEN_GRANDCHILD}")
    eventually(lambda: group_nice(process_in("pid")) == group_nice(process_in("hidden")) == 10)
    assert group_nice(job) == 0


@needs_autogroup
def test_an_agents_session_is_lowered_less_than_a_heavy_job(tools):
    code = "from squid_bot.box.priority import *; lower_session(); lower_session(); print(os.nice(0)); input()"
    agent = tools.start(sys.executable, "-uc", code)
    assert (int(agent.stdout.readline()), group_nice(agent)) == (max(5, os.nice(0)), 5)


def test_a_slot_taken_in_process_shares_the_queue_and_the_priority(tools):
    code = """if True:
        import os, subprocess
        from squid_bot.config.supervisor import load_host_settings
        from squid_bot.box.heavy import heavy_slot
        with heavy_slot(load_host_settings(None), "checks") as variables:
            job = "nice; cat /proc/self/oom_score_adj; heavy-run echo nested"
            subprocess.run(job, shell=True, env=os.environ | variables)"""
    first = tools.holder("heavy-run")
    checks = tools.waiter(sys.executable, "-c", code)
    assert [ticket.label for ticket in tools.tickets() if not ticket.holds] == ["checks"]
    tools.finish(first)
    assert checks.communicate()[0].split() == [str(max(10, os.nice(0))), "1000", "nested"]


def test_no_second_job_starts_while_memory_is_red(tools):
    tools.set(SQUID_BOT_HEAVY_SLOTS=3)
    tools.thresholds("memory_available_red=101")
    first = tools.holder("heavy-run")
    second = tools.waiter("heavy-run", "true")
    assert "memory is RED" in second.said
    tools.finish(first)
    assert second.wait() == 0


def test_when_memory_runs_out_the_youngest_job_is_ended_and_told_why(tools):
    tools.set(SQUID_BOT_HEAVY_SLOTS=2)
    older = tools.holder("heavy-run")
    tools.thresholds(OUT_OF_MEMORY)
    younger = tools.run("heavy-run", "sleep", "600")
    assert younger.returncode == 137
    assert "memory was about to run out" in younger.stderr
    assert tools.finish(older) == 0


def test_an_older_job_is_spared_while_a_younger_one_runs(tools):
    code = """if True:
        import subprocess
        from squid_bot.config.supervisor import load_host_settings
        from squid_bot.box.heavy import HeavyJob
        older, younger = (HeavyJob(load_host_settings(None), name, str) for name in ("older", "younger"))
        older.acquire(), younger.acquire()
        work = subprocess.Popen(["sleep", "600"])
        older.watch(), print(work.poll())
        younger.claim.release()
        older.watch(), print(work.poll())"""
    tools.set(SQUID_BOT_HEAVY_SLOTS=2)
    tools.thresholds(OUT_OF_MEMORY)
    assert tools.run(sys.executable, "-c", code).stdout.split() == ["None", "-9"]


@pytest.mark.parametrize(
    ("manager", "scoped"),
    [
        pytest.param(":", "yes", id="answers"),
        pytest.param('case "$*" in *--expand-environment*) exit 1; esac', "yes", id="is an older version"),
        pytest.param("echo Failed to connect to bus >&2; exit 1", "", id="does not answer"),
    ],
)
def test_a_job_gets_a_scope_where_a_user_manager_answers(tools, tmp_path, manager, scoped):
    (tmp_path / "run" / "systemd").mkdir(parents=True)
    script("run/systemd-run", f'#!/bin/sh\n{manager}\nuntil [ "$1" = -- ]; do shift; done; shift; SCOPED=yes exec "$@"')
    tools.set(XDG_RUNTIME_DIR=tmp_path / "run", PATH=f"{tmp_path / 'run'}:{os.environ['PATH']}")
    result = tools.run("heavy-run", "sh", "-c", 'printf %s "$SCOPED"; exit 5')
    assert (result.stdout, result.stderr, result.returncode) == (scoped, "", 5)


@pytest.mark.parametrize("command", [["heavy-run", "true"], ["box-status", "--json", "--sample", "0"]])
def test_the_fleets_notice_is_shown_as_text_while_its_file_exists(tools, command):
    tools.set(SQUID_BOT_NOTICE="notice")
    assert tools.run(*command).stderr == ""
    Path("notice").write_text("Write a \x1b[2Jhandoff now.\n")
    assert tools.run(*command).stderr == "Write a handoff now.\n"


@pytest.mark.parametrize(
    ("arguments", "settings", "code", "message"),
    [
        ([], {}, 2, "give a command"),
        (["no-such-program"], {}, 127, "no-such-program: command not found"),
        (["./file"], {}, 126, "not an executable"),
        (["--timeout", "nan", "true"], {}, 2, "not a number of seconds"),
        (["--exclusiv", "true"], {}, 2, "--exclusiv"),
        (["true"], {"SQUID_BOT_HEAVY_SLOTS": "abc"}, 2, "SQUID_BOT_HEAVY_SLOTS must be a whole number"),
        (["true"], {"SQUID_BOT_LOCK_DIR": "file/locks"}, 2, "cannot use the lock directory"),
    ],
)
def test_bad_input_is_refused_in_one_line_without_queueing(tools, arguments, settings, code, message):
    Path("file").touch()
    tools.locks.mkdir()
    with open(tools.locks / "heavy.slot1", "w") as slot:
        flock(slot, LOCK_EX)
        tools.set(**settings)
        result = tools.run("heavy-run", *arguments)
    assert (result.returncode, len(result.stderr.splitlines())) == (code, 1)
    assert message in result.stderr


def test_it_works_in_a_deleted_folder(tools):
    assert tools.run("sh", "-c", "mkdir gone; cd gone; rmdir ../gone; heavy-run echo ran").stdout == "ran\n"


def test_the_tools_import_only_the_standard_library_and_no_toml_parser_without_a_config(tools):
    tools.set(PYTHONPROFILEIMPORTTIME=1)

    def imported(*command):
        return {line.split("|")[-1].strip().split(".")[0] for line in tools.run(*command).stderr.splitlines()}

    used = imported("sh", "-c", "heavy-run true; exclusive-lock true; box-status --sample 0")
    used -= imported(sys.executable, "-c", "pass")
    assert used - (sys.stdlib_module_names - {"tomllib"}) == {"squid_bot"}


@pytest.mark.parametrize("name", ["heavy-run", "exclusive-lock", "kill-by-cwd"])
def test_the_scripts_are_other_spellings(tools, name):
    assert tools.run(Path(__file__).parents[2] / "scripts" / f"{name}.sh", "--help").stdout.startswith(f"usage: {name}")


@pytest.mark.parametrize("tool", ["heavy-run", "exclusive-lock", "kill-by-cwd"])
def test_a_shim_finds_the_tool_even_when_it_is_linked_onto_the_path(request, tmp_path, tool):
    shim = shutil.copytree(request.config.rootpath / "scripts", tmp_path / "scripts") / f"{tool}.sh"
    assert subprocess.check_output([shim, "--version"]).startswith(b"squid-bot ")

    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / tool).symlink_to(shim)
    linked = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert subprocess.check_output([tool, "--version"], env=linked).startswith(b"squid-bot ")
