"""Reads a TOML file into a msgspec type, forgiving case and stray spaces, with errors that name the line."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct, inspect

from squid_bot.config.key_paths import KeyPath, dotted, error_at, plain, unknown_key
from squid_bot.config.source import parse_toml, read_text
from squid_bot.errors import UsageError

Name = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=0)]
PositiveCount = Annotated[int, Meta(ge=1)]
Amount = Annotated[float, Meta(ge=0)]
PositiveAmount = Annotated[float, Meta(gt=0)]
Command = Name | Annotated[tuple[str, ...], Meta(min_length=1)]

T = TypeVar("T")
# It takes far longer than reading a file, of which a fleet has one for each repository.
_described: Callable[[type], inspect.Type] = cache(inspect.type_info)


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


def read_typed(path: Path, shape: type[T], aliases: Mapping[str, str] | None = None) -> T:
    """`aliases` maps other names of top-level tables to their real ones."""
    reader = _Reader(path, _described(shape), aliases or {})
    document = parse_toml(reader.text, str(path))
    return msgspec.convert(reader.tidy(document, reader.shape, ()), shape)


@cache
def _field_types(table: type[Struct]) -> dict[str, object]:
    return {field.encode_name: field.type for field in msgspec.structs.fields(table)}


class _Reader:
    def __init__(self, path: Path, shape: inspect.Type, aliases: Mapping[str, str]) -> None:
        self.path = path
        self.shape = shape
        self.aliases = aliases
        self.text = read_text(str(path))

    def tidy(self, value: object, shape: inspect.Type, at: KeyPath) -> object:
        """The value in the spelling that its type expects."""
        options = shape.types if isinstance(shape, inspect.UnionType) else (shape,)
        for option in options:
            match option, value:
                case inspect.StructType(), dict():
                    return self._tidy_table(value, option, at)
                case inspect.StructType(), _ if len(at) > 1 and isinstance(at[-1], str) and len(options) == 1:
                    raise self._error(at, f"expected a table, headed [{dotted(at)}]")
                case inspect.DictType(), dict():
                    return {key.strip(): self.tidy(item, option.value_type, (*at, key)) for key, item in value.items()}
                case inspect.VarTupleType(item_type=inspect.StructType()), list():
                    return [self.tidy(item, option.item_type, (*at, index)) for index, item in enumerate(value)]
                case inspect.VarTupleType(item_type=inspect.StructType()), dict():
                    raise self._error(at, f"is a list of tables; head each one with [[{dotted(at)}]]")
                case inspect.VarTupleType(item_type=inspect.StrType(min_length=1)), list():
                    return [self.tidy(item, option.item_type, at) for item in value]
                case inspect.LiteralType(), str():
                    return self._choice(value, option, at)
                # A plain `str` may be empty and is kept exactly; names and patterns are trimmed.
                case inspect.StrType(), str() if option.min_length or option.pattern:
                    return value.strip()
        return value

    def _tidy_table(self, table: dict[str, object], shape: inspect.StructType, at: KeyPath) -> dict[str, object]:
        fields = {field.encode_name: field for field in shape.fields}
        types = _field_types(shape.cls)
        tidied: dict[str, object] = {}
        for key, value in table.items():
            name, here = plain(key), (*at, key)
            name = name if at else self.aliases.get(name, name)
            if name not in fields:
                raise self._error(here, self._misplaced(name) or unknown_key(name, fields))
            if name in tidied:
                raise self._error(here, f"`{name}` is given twice; keep one")
            tidied[name] = self._checked(self.tidy(value, fields[name].type, here), types[name], here)
        for name, field in fields.items():
            if field.required and name not in tidied:
                raise self._error(at, f"needs `{name}`")
        return tidied

    def _misplaced(self, name: str) -> str | None:
        """A key added at the end of a file falls under whichever table is last."""
        for section in self.shape.fields if isinstance(self.shape, inspect.StructType) else ():
            if isinstance(section.type, inspect.StructType) and any(it.name == name for it in section.type.fields):
                return f"unknown key here; it belongs under [{section.name}]"
        return None

    def _checked(self, value: object, annotation: object, at: KeyPath) -> object:
        try:
            msgspec.convert(value, annotation)
        except msgspec.ValidationError as error:
            problem = str(error).split(" - at ")[0].replace(" | null", "").replace("`object`", "a table")
            raise self._error(at, problem[0].lower() + problem[1:]) from None
        return value

    def _choice(self, value: str, shape: inspect.LiteralType, at: KeyPath) -> str:
        choice = value.strip().lower()
        if choice not in shape.values:
            raise self._error(at, f"{value!r} is not one of {', '.join(map(str, shape.values))}")
        return choice

    def _error(self, at: KeyPath, problem: str) -> UsageError:
        return error_at(self.path, self.text, at, problem)
