import json
import re
from pathlib import Path
from textwrap import dedent

import click
import pytest
from msgspec import NODEFAULT, inspect

from squid_bot.cli.main import COMMANDS, HOST_TOOLS, command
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


def fields_of(shape):
    match shape:
        case inspect.StructType():
            for field in shape.fields:
                yield from (field, *fields_of(field.type))
        case inspect.DictType():
            yield from fields_of(shape.value_type)


def rows_of(page):
    lines = PAGES[ROOT / f"docs/{page}.md"].splitlines()
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines if line.startswith("| `")]


def code_in(text):
    return re.findall(r"`([^`]+)`", text)


def test_every_key_is_in_the_reference():
    named = re.findall(r"\w+", " ".join(code_in(PAGES[ROOT / "docs/configuration.md"])))
    assert {field.encode_name for field in fields_of(inspect.type_info(Config))} - set(named) == set()


def test_each_default_in_the_reference_is_the_codes():
    fields = [field for field in fields_of(inspect.type_info(Config)) if field.default not in (NODEFAULT, None, ())]
    stated = {}
    for keys, defaults, _ in rows_of("configuration"):
        stated |= dict(zip(code_in(keys), re.split(r", (?![^\[]*\])", defaults.replace("`", "")), strict=False))
    plain = {field.encode_name: field.default for field in fields if isinstance(field.default, int | float | str)}
    for price in re.finditer(r"`(\w+) = ([\d.]+)`", PAGES[ROOT / "docs/configuration.md"]):
        stated[price[1]] = price[2]
    assert {key: stated.get(key) and json.loads(stated[key]) for key in plain} == plain


def test_every_command_and_subcommand_is_in_the_reference():
    context, rows = click.Context(command), rows_of("commands")
    listed = {words.split()[0] for cell, _ in rows for words in code_in(cell)}
    for name in {**COMMANDS, **HOST_TOOLS}.keys() - {"shepherd", "run"}:
        own_rows = " ".join(cell for cell, *_ in rows if cell.startswith(f"`{name} "))
        assert name in listed
        for subcommand in getattr(command.get_command(context, name), "commands", ()):
            assert re.search(rf"[` ]{subcommand}`", own_rows), f"{name} {subcommand}"


def test_troubleshooting_quotes_what_the_code_says():
    source = " ".join(path.read_text(encoding="utf-8") for path in ROOT.glob("src/squid_bot/**/*.py"))
    quoted = [words for seen, _ in rows_of("troubleshooting") for words in code_in(seen)]
    assert [words for words in quoted if words not in source] == []


def anchors_in(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    for path, text in (PAGES | {ROOT / "CHANGELOG.md": (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")}).items():
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = path.parent / (file or path.name)
            assert target.exists(), f"{path.name}: {file}"
            assert not anchor or anchor in anchors_in(target), f"{path.name}: {file}#{anchor}"
