import pytest

from squid_bot.sync.sides import MAX_MIB
from tests.sync.sides import CONFIG, edit

FORMAT_1 = """{"format": 1, "paths": {"upstream": "tools/a", "local": "src/a"}, "record": {"versions": {
"upstream": {"content": "eJxL5AIAAM4AbA==", "kind": "file"}, "local": {"content": "eJxL5AIAAM4AbA==", "kind": "file"}},
"rewrites": [{"upstream": "x", "local": "y"}], "upstream_date": 0, "before_pushes": []}}"""


def mapping(upstream, local):
    return f"{CONFIG}[[files]]\nupstream = '{upstream}'\nlocal = '{local}'\n"


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (CONFIG.replace("the host", "nowhere"), "nowhere is not a folder"),
        (CONFIG.partition("\n")[2], "no upstream"),
        (mapping("../outside", "b"), "leaves its root"),
        (mapping("notes.txt", "src/../../b"), "leaves its root"),
        (mapping("notes.txt", ".git/config"), "git's own folder"),
        (mapping("notes.txt", "src/a"), "two sources for one target"),
        (mapping("tools/", "other/"), "two sources for one target"),
        (mapping("docs/", "b"), "must both end in /"),
        (mapping("tools", "b"), "is a folder"),
        (mapping("tools\\b", "b"), "separate folders with /"),
        (CONFIG + "[[files]]\nupstream = 'b'\nlocl = 'b'\n", "line 10: files.locl: unknown key"),
        (CONFIG + "[[files]]\nupstream = 'b'\n", "line 8: files: needs `local`"),
        (CONFIG.replace("[[files]]", "[files]"), "line 2: files: is a list of tables; head each one with [[files]]"),
        (CONFIG + "[[rewrites]]\nupstream = 'b'\nlocal = ''\n", "rewrite 2 has an empty side"),
    ],
    ids=range(14),
)
def test_a_bad_config_is_refused_before_anything_is_written(sides, config, message):
    (sides.up / "a").write_text("a\n")
    sides.config.write_text(config)
    assert message in sides.refuses("pull", code=2)


@pytest.mark.parametrize("link", ["the host/tools/link", "package/src/sub", "package/src/a", "package/.sync-state"])
def test_a_symlink_that_leaves_a_root_is_refused(sides, tmp_path, link):
    sides.host.write({"tools/a": "a\n", "tools/sub/b": "b\n"})
    (tmp_path / "outside").mkdir()
    (tmp_path / link).symlink_to(tmp_path / "outside")
    assert "leaves" in sides.refuses("pull", code=2)
    assert not list((tmp_path / "outside").iterdir())


def test_a_symlink_that_would_leave_the_other_root_is_refused(sides):
    (sides.up / "link").symlink_to(sides.host.path / "notes.txt")
    assert "a symlink to" in sides.refuses("pull", code=2)


def test_a_file_in_the_way_is_not_replaced(sides):
    sides.host.write({"tools/a": "a\n", "tools/b/c": "c\n"})
    (sides.here / "b").write_text("mine\n")
    assert "is in the way" in sides.refuses("pull")


def test_a_huge_file_is_refused(sides):
    with (sides.up / "huge").open("wb") as file:
        file.truncate((MAX_MIB << 20) + 1)
    result = sides.run("pull")
    assert (result.code, f"larger than {MAX_MIB} MiB" in result.err) == (2, True)


def test_a_config_as_people_save_it_reads_the_same(synced):
    text = CONFIG.replace('"tools/"', '" ./tools/ "').replace("local", "Local").replace("\n", "  \r\n")
    synced.config.write_text("\ufeff" + text)
    assert synced.states() == {"a.py": "in sync"}


def test_state_of_the_first_format_opens_and_a_later_or_damaged_one_is_refused(sides):
    sides.package.write({".sync-state/a.json": FORMAT_1, "src/a": "a\n"})
    (sides.up / "a").write_text("b\n")
    assert sides.states() == {"a": "changed upstream"}
    record = sides.package.path / ".sync-state/a.json"
    edit(record, '"format": 1', '"format": 2')
    assert "upgrade" in sides.refuses("pull", code=2)
    record.write_text("<<<<<<< HEAD\n")
    assert "is damaged" in sides.refuses("pull", code=2)
