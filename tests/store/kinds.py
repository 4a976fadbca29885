"""Every kind of record that the source stores. Each package declares its own, so they are found by reading it."""

import ast
from importlib import import_module
from pathlib import Path

import squid_bot
from squid_bot.store.table import Cell, Table

PLACES = {"Table": Table, "Cell": Cell}
SOURCE = Path(squid_bot.__file__).parent


def declared_kinds():
    """By kind: its type, and a function from a database to its `Table` or `Cell`."""
    return dict(kind for path in sorted(SOURCE.rglob("*.py")) for kind in _declared_in(path))


def _declared_in(path):
    text = path.read_text(encoding="utf-8")
    if "squid_bot.store.table import" not in text and "notebook." not in text:
        return
    names = {**vars(import_module(".".join(path.relative_to(SOURCE.parent).with_suffix("").parts))), **PLACES}
    for call in (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call)):
        if getattr(call.func, "attr", None) in ("table", "cell"):  # of a front end's notebook
            call.func, call.args = ast.Name(call.func.attr.title()), [None, *call.args]
        if getattr(call.func, "id", None) in PLACES and isinstance(call.args[1], ast.Constant):
            call.args[0] = ast.Name("database")
            kind, shape = (eval(ast.unparse(argument), dict(names)) for argument in call.args[1:3])
            yield kind, (shape, eval(f"lambda database: {ast.unparse(call)}", dict(names)))
