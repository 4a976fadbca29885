"""Runs a GraphQL document over dicts and functions, and adds what GitHub enforces beyond its schema.

Without a schema it is quick and needs no download. `make test-real` gives it GitHub's own.
"""

from functools import cache

import graphql
from graphql.utilities import value_from_ast_untyped

from tests.support.github.errors import ApiError

parse = cache(graphql.parse)


def connection(items, shape=lambda item: item):
    """A field that pages. `items` is a list, or a function from the field's other arguments to one."""

    def resolve(_info, first=None, last=None, after=None, **arguments):
        listed = items(**arguments) if callable(items) else items
        start = int(after or 0) if last is None else max(0, len(listed) - last)
        end = start + (first or last or 0)
        nodes = [shape(item) for item in listed[start:end]]
        position = {"hasNextPage": end < len(listed), "hasPreviousPage": start > 0, "endCursor": str(end)}
        return {"totalCount": len(listed), "nodes": nodes, "edges": [{"node": n} for n in nodes], "pageInfo": position}

    return resolve


class Execution:
    def __init__(self, text, variables):
        self.document = parse(text)
        self.operation = graphql.get_operation_ast(self.document)
        self.name = self.operation.name.value if self.operation.name else ""
        self.fragments = {it.name.value: it for it in self.document.definitions if it is not self.operation}
        self.variables = variables
        self.errors = []

    def points(self):
        return max(1, round(self._requests(self.operation, 1) / 100))

    def nodes(self, parent=None, times=1):
        """How many it asks for, at the most."""
        fields = [field for field in self._fields(parent or self.operation, None) if field.selection_set]
        sizes = [(field, it.get("first") or it.get("last")) for field in fields for it in [self._arguments(field)]]
        return sum(times * (size or 0) + self.nodes(field, times * (size or 1)) for field, size in sizes)

    def _requests(self, parent, times):
        total = 0
        for field in self._fields(parent, None):
            if field.selection_set:
                arguments, inner = self._arguments(field), {it.name.value for it in self._fields(field, None)}
                size = arguments.get("first") or arguments.get("last")
                if inner & {"nodes", "edges"} and not (size and 1 <= size <= 100):
                    raise ApiError(422, f"You must provide a `first` or `last` of 1 to 100 for `{field.name.value}`.")
                total += times + self._requests(field, times * size) if size else self._requests(field, times)
        return total

    def run(self, root, schema):
        data = self._with_schema(root, schema) if schema else self._object(root, self.operation, [])
        return {"data": data, **({"errors": self.errors} if self.errors else {})}

    def _with_schema(self, root, schema):
        invalid = _validate(schema, self.document)
        result = None if invalid else graphql.execute_sync(schema, self.document, root, variable_values=self.variables)
        for error in invalid or result.errors or ():
            if not isinstance(error.original_error, ApiError) and "Could not" not in error.message:
                raise AssertionError(f"against GitHub's schema: {error}") from error.original_error
            self._fail(error.original_error, error.path)
        return result.data

    def _fail(self, error, path):
        self.errors.append({"message": str(error), "path": path, **({"type": error.type} if error.type else {})})

    def _object(self, source, parent, path):
        result = {}
        for field in self._fields(parent, source.get("__typename")):
            key, value = (field.alias or field.name).value, source[field.name.value]
            try:
                value = value(None, **self._arguments(field)) if callable(value) else value
            except ApiError as error:
                self._fail(error, [*path, key])
                value = None
            result[key] = self._complete(value, field, [*path, key]) if field.selection_set else value
        return result

    def _complete(self, value, field, path):
        if isinstance(value, ApiError):
            return self._fail(value, path)
        if isinstance(value, list):
            return [self._complete(item, field, [*path, index]) for index, item in enumerate(value)]
        return None if value is None else self._object(value, field, path)

    def _fields(self, parent, typename):
        for node in parent.selection_set.selections:
            if any(not self._arguments(directive)["if"] for directive in node.directives or ()):
                continue
            if node.kind == "field":
                yield node
                continue
            fragment = self.fragments[node.name.value] if node.kind == "fragment_spread" else node
            if typename in (None, fragment.type_condition.name.value):
                yield from self._fields(fragment, typename)

    def _arguments(self, node):
        values = {it.name.value: value_from_ast_untyped(it.value, self.variables) for it in node.arguments or ()}
        return {name: value for name, value in values.items() if value is not graphql.Undefined}


_validated = {}


def _validate(schema, document):
    if id(document) not in _validated:  # `parse` keeps each document alive
        _validated[id(document)] = graphql.validate(schema, document)
    return _validated[id(document)]
