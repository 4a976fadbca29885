"""Does the web page stay quick? The real `squid-bot web`, beside the real `up`, in Chromium."""

import os
import statistics
import sys
import sysconfig
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from squid_bot.clock import DAY, HOUR
from squid_bot.forge.local.records import LocalRecords
from squid_bot.store.questions import DROP
from tests.support.github.server import GitHub
from tests.support.page import chromium, new_tab, served
from tests.support.repository import Repository
from tests.support.several import running
from tests.support.waiting import eventually

FEW, MANY, RECENT, LOADS, MOST_RATIO = 50, 5000, 10, 60, 1.5
CHANGES, MOST_DELAY = 10, 1.0
MEGABYTES, MOST_BLOCKED = 5, 0.5
BODY = "The export drops the last row when the file has no final newline. " * 15
SCRIPT = "echo hi > new.txt"
WATCH = """
window.blocked = 0;
new PerformanceObserver((all) => all.getEntries().forEach((it) => (blocked = Math.max(blocked, it.duration))))
  .observe({ type: "long-animation-frame", buffered: true });
"""
DRAWN = "new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(blocked / 1000), 200)))"


def report(is_met, words):
    print(f"{'ok    ' if is_met else 'MISSED'} {words}", flush=True)
    return is_met


def with_a_past(folder, count, github=None):
    """One issue really merges. Its records and events are then copied: a few into the last day, and the rest before."""
    repo = Repository.create(folder)
    if github:
        repo.configure(checks="")
        github.host(repo, {"test": "true"})
    else:
        repo.configure()
    repo.queue(SCRIPT, body=BODY)
    repo.up()
    store = repo.project().store
    local, events = LocalRecords(store.database), store.ledger.latest(1000, about=(1, 2))
    with store.transaction():
        for position in range(1, count):
            issue, pr = (store.database.next_number("local_item") + 2 * bool(github) for _ in range(2))
            at = time.time() - (position * HOUR if position < RECENT else 2 * DAY + position * HOUR)
            store.items.put(replace(store.items.get(1), issue=issue, pr=pr, ended_at=at))
            store.merges.put(replace(store.merges.get(2), issue=issue, pr=pr, at=at))
            store.receipts.put(replace(store.receipts.get(2), issue=issue, pr=pr))
            store.pulls.put(replace(store.pulls.get(2), number=pr))
            if not github:
                local.issues.put(replace(local.issues.get(1), number=issue))
                local.pulls.put(replace(local.pulls.get(2), number=pr, created_at=at, merged_at=at))
            store.database.execute(
                "INSERT INTO ledger (at, kind, number, message, data) "
                "SELECT ?, kind, iif(number = 1, ?, ?), message, data FROM ledger WHERE number IN (1, 2) AND id <= ?",
                *(at, issue, pr, events[-1].id),
            )
    return repo


def seconds_for_home(repo, client):
    """After news, so that nothing remembered is served."""
    repo.project().bell.ring()
    began = time.perf_counter()
    reply = client.get("/")
    seconds = time.perf_counter() - began
    assert f"Merged {RECENT}." in reply.text, reply.text
    time.sleep(4 * seconds)
    return seconds


def measure_home(folder):
    repos = [with_a_past(folder / f"past-{count}", count) for count in (FEW, MANY)]
    for state in ("while the fleet is stopped", "while it runs"):
        with ExitStack() as stack:
            clients = [stack.enter_context(stack.enter_context(served(repo)).client()) for repo in repos]
            for repo in repos if state == "while it runs" else ():
                stack.enter_context(running(repo, "up"))
                eventually(lambda repo=repo: repo.json("status")["running"])
            pairs = [list(map(seconds_for_home, repos, clients)) for _ in range(LOADS)]
        few, many = map(statistics.median, zip(*pairs, strict=True))
        words = f"home {state}: {few * 1000:.1f} ms with {FEW} past issues, {many * 1000:.1f} ms with {MANY:,}"
        yield report(many / few <= MOST_RATIO, f"{words}, {many / few:.2f} times (target {MOST_RATIO})")


def measure_requests(folder):
    github, before = GitHub(folder / "github"), dict(os.environ)
    os.environ.update(github.environment)
    try:
        repo = with_a_past(folder / "hosted", MANY, github)
        github.requests.clear()
        with served(repo) as page, page.client() as client:
            for _ in range(LOADS):
                seconds_for_home(repo, client)
    finally:
        github.close()
        os.environ.clear()
        os.environ.update(before)
    return report(not github.requests, f"{LOADS} loads of home make {len(github.requests)} requests to GitHub")


def delay_of(tab, change, words):
    """Successive ones fall at different points between two of the tab's looks."""
    delays = []
    for number in range(CHANGES):
        time.sleep(0.5 + 0.047 * number)
        began = time.perf_counter()
        change(f"{words} {number}")
        tab.wait_for_function("words => document.body.innerText.includes(words)", arg=f"{words} {number}")
        delays.append(time.perf_counter() - began)
    figures = f"{statistics.median(delays):.2f} s, at worst {max(delays):.2f} s of {CHANGES} (target {MOST_DELAY} s)"
    return report(max(delays) <= MOST_DELAY, f"{words} shows after {figures}")


def measure_changes(folder, browser):
    repo = Repository.create(folder / "live")
    repo.configure(promoter="max_workers = 1")
    repo.write({"../said.txt": "Begun\n"})
    repo.queue(f"tail -f -s 0.01 {folder}/said.txt")
    project, tab = repo.project(), new_tab(browser, bypass_csp=True)

    def say(words):
        with (folder / "said.txt").open("a") as file:
            print(words, file=file)

    def queue(words):
        project.forge.create_issue(words, "", ["squid:ready"])
        project.bell.ring()

    def ask(words):
        project.store.questions.ask(words, words, (DROP,))

    with served(repo, "up", "--web", "--web-port", "0") as page:
        tab.goto(page.address("/r/live/issues/1/output"))
        tab.get_by_text("Begun").wait_for()
        yield delay_of(tab, say, "a line of output")
        tab.get_by_role("link", name="Home", exact=True).click()
        yield delay_of(tab, queue, "a new issue")
        yield delay_of(tab, ask, "a question")
        repo.squid("pause")
        repo.squid("issue", "close", 1)
        eventually(lambda: not project.store.items.get(1).live)
        tab.close()


def measure_sizes(folder, browser):
    line = "def total(prices): return sum(price * 1.2 for price in prices)  # with tax"
    size = MEGABYTES * 1_000_000
    repo = Repository.create(folder / "large")
    repo.configure()
    repo.queue(f"yes '{line}' | head -c {size} | tee large.py; echo; echo Written; sleep 600")
    repo.queue(f"head -c {size} /dev/zero | tr '\\0' x | tee wide.txt; echo; echo Written; sleep 600")
    tab = new_tab(browser, bypass_csp=True)
    tab.add_init_script(WATCH)
    tab.goto("data:text/html,<pre></pre>")
    tab.evaluate(
        "([line, size]) => { document.body.firstChild.textContent = line.repeat(size / line.length) }",
        [f"{line}\n", size],
    )
    tab.wait_for_function("blocked > 0")  # a long frame is reported some time after it is drawn
    plain = tab.evaluate(DRAWN)
    with served(repo, "up", "--web", "--web-port", "0") as page:
        for number, shape in ((1, "in short lines"), (2, "in one line")):
            eventually(lambda number=number: "Written" in repo.run("logs", number).stdout)
            for view, selector in (("diff", ".code ins"), ("output", ".output div")):
                began = time.perf_counter()
                tab.goto(page.address(f"/r/large/issues/{number}/{view}"))
                tab.locator(selector).first.wait_for()
                seconds = time.perf_counter() - began
                time.sleep(3)  # for several live updates
                blocked = tab.evaluate(DRAWN)
                words = f"{MEGABYTES} MB of {view} {shape} shows after {seconds:.1f} s; the longest frame takes"
                compared = f"{blocked / plain:.2f} times that of a bare <pre>, {plain:.2f} s (target {MOST_BLOCKED} s)"
                yield report(blocked <= MOST_BLOCKED, f"{words} {blocked:.2f} s, {compared}")
        tab.close()
        for number in (1, 2):
            repo.squid("issue", "close", number)
            eventually(lambda number=number: not repo.project().store.items.get(number).live)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder, programs = Path(scratch), f"{sysconfig.get_path('scripts')}:{os.defpath}"
        os.environ.update(HOME=scratch, SQUID_BOT_HOME=f"{scratch}/state", PATH=programs)
        results = [*measure_home(folder), measure_requests(folder)]
        with chromium() as browser:
            results += [*measure_changes(folder, browser), *measure_sizes(folder, browser)]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
