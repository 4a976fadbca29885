"""The repository, its GitHub, its issues and the small disk that holds the fleet's state."""

import os
import shlex
import shutil
import subprocess
import sysconfig
from contextlib import closing, suppress
from pathlib import Path

import psutil

from squid_bot.jobs.job import JOB_TAG
from tests.support.github.server import GitHub
from tests.support.repository import Repository

LINT = "! grep -rn '^[<>]\\{7\\}' work shared.txt"
TEST = "! grep -rnx BAD work && ! sort numbers/* | uniq -d | grep ."
# Neighbours run side by side, so those that are to collide come in pairs.
KINDS = (
    "plain",
    "broken",
    "numbered",
    "numbered",
    "plain",
    "plain",
    "conflicting",
    "conflicting",
    "odd",
    *["plain"] * 11,
)
PROGRAMS = (
    "git",
    "sh",
    "cat",
    "grep",
    "head",
    "rm",
    "sed",
    "sleep",
    "sort",
    "tail",
    "tar",
    "timeout",
    "uniq",
    "mount",
    "umount",
)
DISK_MEGABYTES = 256
UNSHARE = ("unshare", "--user", "--map-root-user", "--mount")


class Stage:
    """Call in a mount namespace of its own. It takes over this process's environment."""

    def __init__(self, folder, issues):
        self.folder, self.disk = folder, folder / "disk"
        self._isolate()
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK_MEGABYTES}m", "soak", self.disk], check=True)
        self.github = GitHub(folder / "github")
        self.github.hourly_quota = 10**9  # hours of work are squeezed into minutes
        os.environ.update(self.github.environment)
        self.repo = self._repository()
        self.start = self.github.bare.tip("main")
        self.issues = [
            self.github.open_issue(f"Task {n + 1}", f"KIND {KINDS[n % len(KINDS)]}", ["squid:ready"])
            for n in range(issues)
        ]
        self.bad_issues = [self.github.open_issue("Bad", body, ["squid:ready"]) for body in ("Depends on #99999", "")]
        self._on_the_unreadable_record("INSERT INTO records VALUES ('item', ?, 'live', '{\"state\": \"unheard-of\"}')")

    def clear_bad_issues(self):
        """As their owner would in the end."""
        for issue in self.bad_issues:
            issue.close()
        self._on_the_unreadable_record("DELETE FROM records WHERE kind = 'item' AND key = ?")

    def _on_the_unreadable_record(self, sql):
        with closing(self.repo.project().store.database) as database:
            database.execute(sql, self.bad_issues[-1].number)

    def _isolate(self):
        programs = self.folder / "bin"
        for made in (programs, self.disk, self.folder / "home"):
            made.mkdir()
        for name in PROGRAMS:
            (programs / name).symlink_to(shutil.which(name))
        kept = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
        os.environ.clear()
        os.environ.update(kept, HOME=str(self.folder / "home"), SQUID_BOT_HOME=str(self.disk), LANG="C.UTF-8")
        os.environ.update(PATH=f"{sysconfig.get_path('scripts')}:{programs}", GIT_CONFIG_NOSYSTEM="1")

    def _repository(self):
        repo = Repository.create(self.folder / "project")
        repo.commit({"work/README": "A file for each issue.\n", "numbers/0": "0\n", "shared.txt": "0\n"})
        editor = shlex.join(["sh", str(Path(__file__).with_name("editor.sh")), str(self.folder)])
        repo.configure(
            checks="",
            promoter='max_workers = 4\nsandbox = "off"',
            agents=f'[agents.script]\ncommand = """{editor}"""',
            more=f'[shepherd]\nverify = "{TEST}"\npoll_interval_seconds = 3\n[supervisor]\nheavy_slots = 2',
        )
        self.github.host(repo, {"lint": LINT, "test": TEST}, on_drafts=["lint"])
        repo.git("remote", "remove", "origin")  # so that git goes over HTTP, and meets the faults too
        return repo

    def marks(self):
        """Each piece of work that an editor wrote."""
        path = self.folder / "marks"
        return path.read_text().splitlines() if path.exists() else []

    def processes(self):
        """Whatever the fleet started here, and the fleet itself."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                variables = process.environ()
                places = (variables.get(JOB_TAG, ""), variables.get("SQUID_BOT_HOME", ""))
                if process.pid != os.getpid() and any(Path(place).is_relative_to(self.disk) for place in places):
                    found.append(process)
        return found
