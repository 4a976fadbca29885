from datetime import datetime

import pytest

from squid_bot.agents.resets import reset_instant


def at(text):
    return datetime.fromisoformat(text).timestamp()


NOW = at("2026-12-30T16:25:00+00:00")


@pytest.mark.parametrize(
    ("text", "instant"),
    [
        ("You've hit your weekly limit · resets Jan 2, 1am (America/Sao_Paulo)", "2027-01-02T01:01:00-03:00"),
        ("You've hit your 5-hour limit · resets 8:25pm (Europe/Berlin)", "2026-12-30T20:26:00+01:00"),
        ("You've hit your session limit · resets 12:50am (America/Los_Angeles)", "2026-12-31T00:51:00-08:00"),
        ("Your limit will reset at 12pm (Asia/Calcutta).", "2026-12-31T12:01:00+05:30"),
        ("or try again at 7:25 PM.", "2026-12-30T19:26:00+00:00"),
        ("or try again at 4:25 PM.", "2026-12-30T16:26:00+00:00"),
        ("or try again at Jan 3rd, 2027 4:25 PM.", "2027-01-03T16:26:00+00:00"),
        ("try again in 5 days 22 hours 11 minutes.", "2027-01-05T14:36:00+00:00"),
        ("Your quota will reset after 4h28m20s.]", "2026-12-30T20:53:20+00:00"),
        ("Claude AI usage limit reached|1798700400", "2026-12-31T07:00:00+00:00"),
        ("will reset when your monthly cycle ends on 1/17/2027.", "2027-01-17T00:00:00+00:00"),
    ],
)
def test_reads_each_wording(text, instant):
    assert reset_instant(text, NOW) == at(instant)


@pytest.mark.parametrize(
    "text",
    ["You have exhausted your daily quota", "resets 4pm (Mars/Olympus)", "resets Feb 31, 1am", "resets Dec 29, 1am"],
)
def test_gives_no_instant_rather_than_a_wrong_one(text):
    assert reset_instant(text, NOW) is None
