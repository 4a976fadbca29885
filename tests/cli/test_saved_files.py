"""Each file that a person or an agent writes, in the ways that editors save it: the same result, or the cause."""

import msgspec
import pytest

from squid_bot.config.fleet_file import fleet_file, load_fleet_config
from squid_bot.config.load import load_config
from squid_bot.errors import SquidError
from squid_bot.promoter.plans import BrokenPlan, parsed
from squid_bot.text import decoded

HARMLESS = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "a BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR alone": lambda text: text.replace("\n", "\r").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "blank lines around": lambda text: f"\n \n{text}\t\n\n".encode(),
}
NOT_UTF_8 = ["utf-16", "utf-16-be", "cp1252"]


def config(repo, content):
    (repo.path / "squid-bot.toml").write_bytes(content)
    return msgspec.to_builtins(load_config(repo.path / "squid-bot.toml"))


def fleet(_repo, content):
    fleet_file().parent.mkdir(parents=True, exist_ok=True)
    fleet_file().write_bytes(content)
    return load_fleet_config()


def body(repo, content):
    (repo.path / "body.md").write_bytes(content)
    added = repo.run("issue", "add", "Title", "--body-file", "body.md")
    if added.returncode:
        raise SquidError(added.stderr)
    return repo.project().forge.issue(int(added.stdout)).body


def plan(_repo, content):
    return parsed(decoded(content))


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (config, '[checks.test]\nrun = """\ntrue\necho café"""\n'),
        (fleet, '[promoter]\nmax_workers = 3\n[comms]\nhook = "echo café"\n'),
        (body, "The café\n\nis closed\n"),
        (plan, '{"parts": [\n{"title": "Open the café"}]}\n'),
    ],
    ids=["squid-bot.toml", "fleet.toml", "an issue's body", "plan.json"],
)
def test_a_file_reads_like_a_clean_one_or_is_refused_with_the_cause(repo, read, text):
    clean = read(repo, text.encode())
    assert "café" in str(clean)
    assert {way: read(repo, save(text)) for way, save in HARMLESS.items()} == dict.fromkeys(HARMLESS, clean)
    for encoding in NOT_UTF_8:
        with pytest.raises((SquidError, BrokenPlan), match="not UTF-8"):
            read(repo, text.encode(encoding))
