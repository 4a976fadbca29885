"""Remakes the pictures from generated sample data: `.venv/bin/python -m docs.images.make`."""

import asyncio
import os
import random
import re
import tempfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

from squid_bot.agents.outcome import Cost
from squid_bot.api import history
from squid_bot.api.views import Entry, OpenQuestion, Status, Worker
from squid_bot.clock import DAY, HOUR, MINUTE
from squid_bot.report.reporter import Reporter, Request
from squid_bot.store.pressure import PressureLog, Sample
from squid_bot.store.store import Store
from squid_bot.top.app import Top
from squid_bot.top.source import View
from tests.support.clock import FakeClock
from tests.support.github.server import GitHub
from tests.support.history import Past, history_on

HERE = Path(__file__).parent
WORKERS = 4


def sample_dashboard(folder):
    clock = FakeClock(1_800_030_000)
    with closing(GitHub(folder, clock)) as github:
        os.environ.update(github.environment)
        past, now, store = Past(github), clock.now(), Store(folder / "state.db", "sample", clock)
        for days_ago in reversed(range(30)):
            start = past.midnight(days_ago)
            pace = (1.2 - days_ago / 45) * (0.45 if start // DAY % 7 in (2, 3) else 1) * past.rng.uniform(0.8, 1.1)
            end = min(start + DAY, now)
            past.fill(start, end, round(240 * pace * (end - start) / DAY), round(32 * pace * (end - start) / DAY))
            clock.instant = end - 1
            add_fleet_day(store, start, end, pace, past.on(start).merged["bot"])
            clock.instant = now
        github.start()
        for _ in range(3):
            github.open_pr()
        request = Request(github.slug, folder / "out", title="Sample data")
        on_the_forge = history_on(github)
        Reporter(request, on_the_forge, history.Past(SimpleNamespace(store=store, history=on_the_forge)), now).run()
    return (folder / "out" / "dashboard.svg").read_text()


def add_fleet_day(store, start, end, pace, merges):
    rng, worked = random.Random(start), 0
    for hour in range(int(start), int(end), HOUR):
        busy = min(WORKERS, round(rng.uniform(1.5, 4.5) * pace))
        cause = rng.choices(["no-work", "usage-limit", "backlog"], [5, 2 * pace, pace])[0]
        store.timesheet.book(hour, hour + HOUR, busy, WORKERS - busy, cause)
        worked += busy * HOUR
        pressure = {
            name: scale * busy * rng.expovariate(1) for name, scale in (("cpu", 2), ("memory", 0.2), ("io", 0.6))
        }
        PressureLog(store.database).add(Sample(hour, pressure))
    for _ in range(2 * merges):
        run = {"outcome": "done", "seconds": worked / merges / 2, "usd": rng.uniform(0.2, 1.6)}
        store.ledger.add("run-ended", None, "", **run, estimated=False, level=None)
    for _ in range(merges):
        store.ledger.add("issue-merged", None, "")
    if rng.random() < 0.2:
        store.ledger.add("main-green", None, "", seconds=rng.uniform(10, 90) * MINUTE)
        store.ledger.add(rng.choice(["repair", "repair", "reverted"]), None, "")


def sample_view():
    box = {"verdict": "GREEN", "reasons": [], "slots": 4, "slots_held": 2, "waiting": [], "cores": 16}
    box |= {"load1": 6.2, "mem_avail_gb": 41.0, "cpu_psi": 3.1}
    workers = [
        Worker(214, "Parse leap days", "claude", "fix", 1, -4 * MINUTE, "→ Bash pytest tests/test_dates.py"),
        Worker(217, "Retry failed uploads", "codex", "edit", 2, -19 * MINUTE, "→ Edit src/upload.py"),
        Worker(218, "Drop Python 3.9", "claude", "review", 3, -40, "→ Read pyproject.toml"),
    ]
    prs = [
        Entry(220, "Parse leap days", "needs-fix", "test failed: test_leap_day"),
        Entry(221, "Drop Python 3.9", "waiting", "it awaits its review"),
        Entry(222, "Cache the index", "waiting", "test and type-check are running"),
    ]
    queue = [
        Entry(209, "Rename the config", "asking", "question 7 awaits your answer"),
        Entry(215, "Cache the index", "in_pr", "its pull request is #222"),
        Entry(219, "Export as CSV", "queued", "it is next"),
        Entry(223, "Document the export", "queued", "it depends on #219"),
    ]
    effects = {"keep": "keep the old names working", "break": "remove the old names"}
    question = OpenQuestion(7, "#209: should the old config names keep working?", list(effects), effects, "", 209)
    loops = ["promoter", "integrase"]
    status = Status("acme/widgets", loops, box, None, workers, queue, prs, [question], (), [], None, "", None, None)
    costs = {run: Cost(usd, estimated=True) for run, usd in ((1, 0.41), (2, 1.87), (3, 0.06))}
    return View(status, 0, WORKERS, 18.4, costs)


async def sample_top():
    app = Top(SimpleNamespace(view=sample_view))
    async with app.run_test(size=(80, 24)) as pilot:
        await pilot.pause()
        await app.workers.wait_for_complete()
        await pilot.press("down")
        await pilot.pause()
        picture = app.export_screenshot(title="squid-bot top (sample data)", simplify=True)
    picture = picture.replace("<svg ", '<svg xml:space="preserve" ', 1).replace("&#160;", " ")
    return re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL)  # a README may load no fonts


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (HERE / "dashboard.svg").write_text(sample_dashboard(Path(scratch)))
    (HERE / "top.svg").write_text(asyncio.run(sample_top()))
