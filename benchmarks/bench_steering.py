"""How soon does a steered agent go on? Real `up` and agent programs, against the stand-in model.

Timed from the start of `squid-bot steer` to the continued run's first request. The agent's own start, from its bare
program to its first request, is timed between the rounds and taken off. All settings are the defaults, except that the
box never counts as too busy.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from squid_bot.agents.agent import Invocation
from squid_bot.agents.catalog import agent_named
from squid_bot.agents.run_folder import AGENT_STEP
from squid_bot.box import processes
from squid_bot.box.priority import lower_session
from squid_bot.jobs.commands import argv_of
from squid_bot.jobs.job import Job
from tests.support.model_stand_in import BRIEF, URL
from tests.support.real_agents import PROGRAMS, SETTINGS, VARIABLES, beside_the_model, requests_in, section_for
from tests.support.repository import CALM_BOX, NO_BAD_WORD, Repository
from tests.support.tools import tool
from tests.support.waiting import eventually

TARGET_SECONDS, ROUNDS = 3, 5
NEEDED = (
    "unshare",
    "git",
    "node",
    "sh",
    "bash",
    "env",
    "date",
    "touch",
    "sleep",
    "grep",
    "cat",
    "uname",
    "ps",
    "pgrep",
)
WORK = 'date >> new.txt; touch "$SQUID_BOT_OUTBOX/halfway"; sleep 3000'
SCRIPT = f"""
import json, os, sys, urllib.request
urllib.request.urlopen("{URL}/messages", json.dumps({{"messages": [sys.stdin.read()]}}).encode())
os.system({WORK!r})
"""


def first_request_with(folder, words):
    return eventually(lambda: next((it["at"] for it in requests_in(folder) if words in it["conversation"]), None))


def prompt_by_acp(program, words, folder):
    """The least that a client can do, so that all of our own bridge counts against us."""

    def call(method, **params):
        message = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
        print(json.dumps(message), file=program.stdin, flush=True)
        return (reply["result"] for reply in map(json.loads, program.stdout) if reply.get("id") == method)

    next(call("initialize", protocolVersion=1))
    session = next(call("session/new", cwd=str(folder), mcpServers=[]))["sessionId"]
    call("session/prompt", sessionId=session, prompt=[{"type": "text", "text": words}])


def own_start(repo, folder, name, words):
    """With no sandbox and no session to load, but at a run's low priority, so that a busy machine slows both alike."""
    agent = agent_named(name, repo.project().config)
    command = agent.own_command() if name == "opencode" else agent.command(Invocation(budget_usd=1))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    started = time.time()
    program = psutil.Popen(argv_of(command), cwd=repo.path, start_new_session=True, preexec_fn=lower_session, **pipes)
    try:
        if name == "opencode":
            prompt_by_acp(program, words, repo.path)
        else:
            with program.stdin:
                program.stdin.write(words)
        return first_request_with(folder, words) - started
    finally:
        family = [program, *program.children(recursive=True)]
        processes.end_all(lambda: family, grace=0)


class Round(NamedTuple):
    """In seconds."""

    to_request: float  # from `steer`
    to_program: float  # from `steer` until the continued run's program is started
    own_start: float


def rounds(folder, name):
    """Inside the namespace."""
    Repository(Path.home()).write(SETTINGS)
    repo = Repository.create(folder / "project")
    section = section_for(name) if name in PROGRAMS else f'[agents.script]\ncommand = ["{sys.executable}", "agent.py"]'
    settings = f'[promoter]\nagent = "{name}"\n{section}\n{NO_BAD_WORD}\n{CALM_BOX}'
    repo.commit({"squid-bot.toml": settings, "agent.py": SCRIPT})
    repo.squid("issue", "add", "Greet")
    own_start(repo, folder, name, "A first start, which fills its caches")
    project, up, times = repo.project(), repo.start("up"), []
    try:
        for run in range(1, ROUNDS + 1):
            eventually((project.paths.runs / f"{run}/outbox/halfway").exists)
            alone = own_start(repo, folder, name, f"Start number {run}")
            started = time.time()
            repo.squid("steer", 1, f"Note number {run}")
            times.append((started, first_request_with(folder, f"Note number {run}"), alone))
    finally:
        repo.squid("issue", "close", 1)
        eventually(lambda: not project.store.items.get(1).live)
        up.terminate()
        up.communicate()
    for run, (started, requested, alone) in enumerate(times, 2):
        step = Job(project.paths.runs / str(run)).progress().step(AGENT_STEP)
        yield Round(requested - started, step.started_at - started, alone)


def measure(name):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for place in ("home", "bin"):
            (folder / place).mkdir()
        # Only these, so that no agent of this machine's is found.
        for program in (tool("bubblewrap/env/bin/bwrap"), *filter(None, map(shutil.which, NEEDED))):
            (folder / "bin" / Path(program).name).symlink_to(program)
        path = os.pathsep.join([sysconfig.get_path("scripts"), str(folder / "bin")])
        env = {**VARIABLES, "HOME": f"{folder}/home", "SQUID_BOT_HOME": f"{folder}/state", "PATH": path}
        inside = [sys.executable, "-m", "benchmarks.bench_steering", "--inside", folder, name]
        command = ["unshare", *beside_the_model(folder, {"command": WORK, "awaits": BRIEF}), *inside]
        printed = subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout
        return [Round(*it) for it in json.loads(printed)]


def main(names):
    all_met = True
    for name in names or (*PROGRAMS, "script"):
        times = measure(name)
        median = Round(*map(statistics.median, zip(*times, strict=True)))
        extras = [it.to_request - it.own_start for it in times]
        met = statistics.median(extras) <= TARGET_SECONDS
        print(
            f"{'ok    ' if met else 'MISSED'} {name} goes on {statistics.median(extras):.1f} s beyond its own start, "
            f"worst {max(extras):.1f} s of {ROUNDS} (target {TARGET_SECONDS} s). Its program starts after "
            f"{median.to_program:.1f} s and asks after {median.to_request:.1f} s; alone it takes "
            f"{median.own_start:.1f} s. Load {os.getloadavg()[0]:.1f}",
            flush=True,
        )
        all_met &= met
    return int(not all_met)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--inside"]:
        print(json.dumps(list(rounds(Path(sys.argv[2]), sys.argv[3]))))
    else:
        sys.exit(main(sys.argv[1:]))
