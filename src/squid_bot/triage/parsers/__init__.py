"""One module for each family of tools. Each has `parse(output) -> Report`, and finds nothing in another's output."""

from squid_bot.triage.parsers import (
    bun,
    cargo,
    compilers,
    ctest,
    dotnet,
    go,
    gradle,
    jest,
    linters,
    maven,
    mocha,
    node,
    phpunit,
    playwright,
    pytest,
    ruby,
    unittest,
    vitest,
)

_MODULES = (
    *(pytest, unittest, jest, vitest, mocha, playwright, node, bun, go, cargo, ruby, phpunit, dotnet, ctest),
    *(compilers, linters, maven, gradle),  # a build tool only repeats what the compiler said, so it comes later
)
PARSERS = tuple(module.parse for module in _MODULES)
