import re
from pathlib import Path
from textwrap import dedent

import pytest
from msgspec import inspect

from squid_bot.cli.main import COMMANDS, HOST_TOOLS
from squid_bot.config.load import load_config
from squid_bot.config.schema import Config
from squid_bot.config.supervisor import load_host_settings
from squid_bot.sync import config as sync_config

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
EXAMPLES = [
    pytest.param(path.name, dedent(example), id=f"{path.name}-{number}")
    for path, text in PAGES.items()
    for number, example in enumerate(re.findall(r"```toml\n(.*?)```", text, re.DOTALL))
]


@pytest.mark.parametrize(("page", "example"), EXAMPLES)
def test_every_config_example_is_read(page, example, tmp_path):
    path = tmp_path / "example.toml"
    path.write_text(example, encoding="utf-8")
    if page == "sync.md":
        assert sync_config.load_config(path).files
    else:
        assert load_config(path) != Config()
        load_host_settings(str(path))


def keys_of(shape):
    match shape:
        case inspect.StructType():
            for field in shape.fields:
                yield from (field.encode_name, *keys_of(field.type))
        case inspect.DictType():
            yield from keys_of(shape.value_type)


def test_every_key_and_command_is_in_the_manual():
    """A key counts only as code in a table, heading or example: `run` or `model` in a sentence documents nothing."""
    pages = "".join(
        PAGES[ROOT / f"docs/{name}.md"] for name in ("configuration", "agents", "phone", "several-machines")
    )
    rows = "".join(line for line in pages.splitlines() if line.startswith(("|", "#")))
    code = [*re.findall(r"`[^`]+`", rows), *re.findall(r"```toml.*?```", pages, re.DOTALL)]
    assert set(keys_of(inspect.type_info(Config))) - set(re.findall(r"\w+", " ".join(code))) == set()
    commands = PAGES[ROOT / "docs/commands.md"]
    assert [name for name in {**COMMANDS, **HOST_TOOLS} if not re.search(rf"`(squid-bot )?{name}\b", commands)] == []


def test_every_link_leads_somewhere():
    links = [(path, link) for path, text in PAGES.items() for link in re.findall(r"\]\((?!http)([^)#]+)", text)]
    assert [(path.name, link) for path, link in links if not (path.parent / link).exists()] == []
