"""The handle that a front end holds."""

from squid_bot.api.controls import FleetControls, Inbox
from squid_bot.api.history import Notebook, Past
from squid_bot.api.runs import RunQueries
from squid_bot.api.status import StatusQueries
from squid_bot.api.views import Explanation
from squid_bot.api.why import explain
from squid_bot.api.work import Issues, LessonActions, Pulls
from squid_bot.fleet.repository import Repository


class Operator:
    """An action validates, writes, wakes the scheduler and returns a view. A query changes nothing."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self.identity = repository.identity
        self.name = repository.public_name
        self.folder = repository.root
        self.config = repository.config
        self.config_path = repository.config_path
        self.paths = repository.paths
        self.clock = repository.clock
        self.status = StatusQueries(repository)
        self.controls = FleetControls(repository)
        self.inbox = Inbox(repository)
        self.issues = Issues(repository)
        self.pulls = Pulls(repository)
        self.runs = RunQueries(repository)
        self.lessons = LessonActions(repository)
        self.past = Past(repository)
        self.notebook = Notebook(repository)

    def why(self, number: int) -> Explanation:
        return explain(self._repository, self.status, number)
