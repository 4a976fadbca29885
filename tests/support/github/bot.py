"""integrase in this process, on the stand-in and on a fake clock."""

from squid_bot.fleet.loop_locks import INTEGRASE
from squid_bot.fleet.repository import Repository
from squid_bot.store.store import LIVE
from tests.support.fleet import daemon_of, tick
from tests.support.repository import CALM_BOX


class Bot:
    def __init__(self, folder, clock):
        self.folder, self.clock = folder, clock
        self.configure()

    def configure(self, settings="", required=("test",), box=CALM_BOX):
        (self.folder / "squid-bot.toml").write_text(
            f"[shepherd]\nrequired_checks = {list(required)}\n{settings}\n{box}"
        )
        self.restart()

    def restart(self):
        self.workspace = Repository(self.folder, self.clock)
        self.forge, self.store = self.workspace.forge, self.workspace.store
        self.integrase = self.workspace.integrase

    def tick(self, times=1, after=1):
        """Each pass comes `after` seconds."""
        for _ in range(times):
            self.clock.sleep(after)
            outlook = tick(self.workspace, INTEGRASE)
        return outlook

    def once(self):
        """`integrase-bot run --once`, which also sees through the merges that its pass began."""
        self.clock.sleep(1)
        daemon_of(self.workspace, INTEGRASE).once()

    def verdict(self, pr):
        record = self.store.pulls.get(pr.number)
        return f"{record.state}: {record.reason}"

    def state(self, pr):
        return self.store.pulls.get(pr.number).state

    @property
    def queue(self):
        return [record.number for record in self.store.pulls.on(LIVE)]

    @property
    def questions(self):
        return self.store.questions.open()

    def answer(self, choice):
        (question,) = self.questions
        self.store.questions.answer(question.id, choice)

    def events(self, kind):
        return [event.message for event in self.store.ledger.of_kind(kind)]
