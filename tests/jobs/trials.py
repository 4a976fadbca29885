"""Real trials in a repository whose `setup` installs packages."""

from itertools import count

from squid_bot.config.schema import CheckSettings
from squid_bot.jobs.checkouts import FEWEST_FILES

INSTALL = f"""
echo installing
mkdir -p node_modules/many node_modules/.bin
cp deps/list.txt node_modules/list.txt
(cd node_modules/many && touch $(seq {FEWEST_FILES}))
printf '#!/bin/sh\\ncat "%s/node_modules/list.txt"\\n' "$PWD" > node_modules/.bin/tool
chmod +x node_modules/.bin/tool
"""
UNLESS_THERE = f"test -d node_modules && exit\n{INSTALL}"


class Trials:
    def __init__(self, repo, setup=UNLESS_THERE, promoter=""):
        repo.commit({"setup.sh": setup, "deps/list.txt": "one\n", "src/code.txt": "code\n"})
        repo.configure(promoter=f"setup = 'sh -e setup.sh'\n{promoter}")
        self.project, self._numbers = repo.project(), count()

    def run(self, command="node_modules/.bin/tool", branch="main"):
        """How often `setup` installed, and the last line that the command printed."""
        clone, jobs, name = self.project.clone, self.project.check_jobs, f"trial-{next(self._numbers)}"
        clone.track("main", clone.fetch("main"))
        jobs.start(name, clone.fetch(branch), {"test": CheckSettings(command)}, "a test")
        jobs.job(name).wait()
        step, log = jobs.finish(name, ["test"])["test"]
        assert step.ok, log.read_text()
        assert (jobs.job(name).folder / "runner.log").read_text() == ""
        return (log.parent / "setup.log").read_text().count("installing\n"), log.read_text().splitlines()[-1]
