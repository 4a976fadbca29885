"""However much a step prints, its log stays small, and what it means is not lost."""

import json
import sys

import psutil

from squid_bot.agents.run_folder import RunFolder
from squid_bot.api.runs import RunQueries
from squid_bot.jobs.job import Job, JobSpec, Step
from squid_bot.jobs.logs import CUT_NOTE, HEAD_BYTES, TAIL_BYTES
from tests.support.fleet import runs, tick
from tests.support.waiting import eventually

LIMIT = 100_000_000
NOTE = CUT_NOTE.decode().strip()
FLOOD = "yes $(printf %099999d 0) | head -n 1500"  # 150 MB
UNTIL_TOLD = "touch ~/waiting; until test -e ~/go; do sleep 0.05; done"


def on_disk(path):
    return path.stat().st_blocks * 512 if path.exists() else 0


def started(tmp_path, *steps):
    job = Job(tmp_path / "state/repository/jobs/1")
    env = {"HOME": str(tmp_path / "home"), "PATH": "/usr/bin:/bin"}
    job.start(JobSpec("a test", str(tmp_path), steps, str(tmp_path / "bell")), env)
    eventually((tmp_path / "home/waiting").exists)
    return job


def test_a_servers_output_is_held_down_while_later_steps_run_and_ends_as_head_and_tail(tmp_path):
    server = f"(echo first; {FLOOD}; echo last; touch ~/waiting) &"
    job = started(
        tmp_path,
        Step("setup", ("sh", "-c", server), "setup.log", 600, role="prepare"),
        Step("check", ("sh", "-c", "until test -e ~/go; do sleep 0.05; done"), "check.log", 600),
    )
    log = job.folder / "setup.log"
    eventually(lambda: on_disk(log) < LIMIT)
    (tmp_path / "home/go").touch()
    job.wait()
    content = log.read_bytes()
    assert len(content) == HEAD_BYTES + len(CUT_NOTE) + TAIL_BYTES < LIMIT
    assert (content[:6], content[-5:], content.count(CUT_NOTE), content.count(0)) == (b"first\n", b"last\n", 1, 0)


def test_a_lost_jobs_log_is_shortened_when_it_is_swept(tmp_path):
    job = started(tmp_path, Step("check", ("sh", "-c", f"{FLOOD}; echo last; {UNTIL_TOLD}"), "check.log", 600))
    psutil.Process(job.progress().pid).kill()
    job.wait()
    job.sweep()
    content = (job.folder / "check.log").read_bytes()
    assert (len(content) < LIMIT, content[-5:], content.count(0)) == (True, b"last\n", 0)


def test_following_a_run_passes_over_the_middle_and_goes_on_to_the_end(repo, tmp_path):
    repo.configure()
    repo.queue(f"echo first; {FLOOD}; echo before; {UNTIL_TOLD}; echo after")
    project = repo.project()
    eventually(lambda: tick(project) and (tmp_path / "home/waiting").exists())
    eventually(lambda: on_disk(RunFolder.of(project.paths, 1).output) < LIMIT)
    seen = []
    for line in RunQueries(project).transcript(runs(repo)[0], follow=True):
        seen += filter(None, [line.strip("0")])
        if line == "before":
            (tmp_path / "home/go").touch()
    assert seen == ["first", NOTE, "before", "after"]


# Its first reply is in the head. The second is read by the meter, and then pushed out of the tail.
TALKER = """
import json, os, pathlib, sys, time
def say(**event): print(json.dumps(event), flush=True)
def reply(name): say(type="assistant", message={"id": name, "content": [], "usage": {"input_tokens": 100_000}})
def chatter(megabytes):
    for _ in range(megabytes): say(type="user", text="x" * 1_000_000)
say(type="system", session_id="s1")
reply("one"); chatter(20); reply("two")
spent = pathlib.Path(os.environ["SQUID_BOT_BRIEF"]).with_name("spent.json")
while not spent.exists() or json.loads(spent.read_text())["tokens"] < 200_000: time.sleep(0.05)
chatter(100)
pathlib.Path("new.txt").write_text("new")
if sys.argv[1] == "finishes": say(type="result", is_error=False, result="All done", total_cost_usd=0.75)
else: say(type="error"); sys.exit(1)
"""


def run_of_a_talker(repo, tmp_path, ending):
    (tmp_path / "talker.py").write_text(TALKER)
    command = json.dumps([sys.executable, str(tmp_path / "talker.py"), ending])
    repo.configure(promoter="review = 'checks'", agents=f"[agents.talker]\nkind = 'claude'\ncommand = {command}")
    repo.queue("")
    project = repo.project()
    eventually(lambda: tick(project) and any(run.ended_at for run in runs(repo)))
    assert RunFolder.of(project.paths, 1).output.stat().st_size < LIMIT
    return runs(repo)[0]


def test_a_talkative_agents_result_cost_and_session_are_read(repo, tmp_path):
    run = run_of_a_talker(repo, tmp_path, "finishes")
    assert (run.outcome, run.message, run.usd, run.session) == ("done", "All done", 0.75, "s1")


def test_replies_in_the_part_that_was_left_out_are_still_charged(repo, tmp_path):
    run = run_of_a_talker(repo, tmp_path, "fails")
    assert (run.outcome, run.usd, run.estimated) == ("failed", 0.6, True)
