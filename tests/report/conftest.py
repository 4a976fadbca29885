import json

import pytest

from squid_bot.report import archive
from squid_bot.report.collector import Collector
from squid_bot.report.model import Metrics, date_of, days_ending
from tests.support.history import Past, history_on


@pytest.fixture
def past(clock, github):
    return Past(github)


@pytest.fixture
def metrics():
    return Metrics(repo="acme/widgets", days={})


@pytest.fixture
def collect(past, metrics):
    """Updates `metrics` from the stand-in, and gives its days as the file has them."""

    def collect(days=3, max_requests=900):
        github = past.github
        Collector(history_on(github, max_requests), metrics, github.now()).collect(
            days_ending(date_of(github.now()), days)
        )
        return json.loads(archive.encode(metrics))["days"]

    return collect
