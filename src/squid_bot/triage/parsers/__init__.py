"""One module for each family of tools. A parser makes a `ToolReport`, and finds nothing in another tool's output."""

from squid_bot.triage.parsers import cargo, diagnostics, go, javascript, jvm, other_runners, python

PARSERS = (
    python.parse_pytest,
    python.parse_unittest,
    javascript.parse_jest,
    javascript.parse_vitest,
    javascript.parse_mocha,
    javascript.parse_playwright,
    javascript.parse_node,
    javascript.parse_bun,
    go.parse,
    cargo.parse,
    other_runners.parse_ruby,
    other_runners.parse_phpunit,
    other_runners.parse_dotnet,
    other_runners.parse_ctest,
    other_runners.parse_dart,
    diagnostics.parse_compilers,
    diagnostics.parse_linters,
    # A build tool only repeats what the compiler said, so it comes later.
    jvm.parse_maven,
    jvm.parse_gradle,
)
