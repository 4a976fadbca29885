"""Why some real changes meet an objection though their old tests still pass. Model-labelled, by reading each diff.

An objection to such a change, by a rule that is not listed for it here, counts as wrong.
"""

TESTS_CHANGE = "removes a test or changes what one expects"
DEPENDENCY = "adds a dependency, and has no issue to name it"
UNTESTED = "changes a function that no test enters"
KEY = "adds a dummy key"
IS_NO_ALARM = (TESTS_CHANGE,)  # what is tested really changes

_LOST = {"no-test-lost": TESTS_CHANGE}
_WEAKENED = {"no-test-weakened": TESTS_CHANGE}
_DEPENDS = {"nothing-stray": DEPENDENCY}
_UNTESTED = {"lines-run": UNTESTED}
GROUNDS = {
    "cachetools 8.0.3..8.0.4": _LOST | _WEAKENED,
    "cssselect 1.2.0..1.3.0": _DEPENDS,
    "h11 0.14.0..0.15.0": _DEPENDS,
    "mistune 3.3.3..3.3.4": _WEAKENED | _UNTESTED,
    "parse 1.20.1..1.20.2": _UNTESTED,
    "pathspec 0.12.0..0.12.1": _WEAKENED,
    "pathspec 1.1.0..1.1.1": _UNTESTED,
    "prettytable 3.16.0..3.17.0": _DEPENDS,
    "sqlparse 0.5.3..0.5.4": _UNTESTED,
    "@fastify/csrf 8.0.1..8.1.0": _DEPENDS,
    "@fastify/error 4.2.0..4.2.1": _DEPENDS,
    "@fastify/merge-json-schemas 0.1.1..0.2.0": _DEPENDS,
    "@fastify/merge-json-schemas 0.2.0..0.2.1": _DEPENDS,
    "@fastify/merge-json-schemas 0.2.1..0.2.2": _DEPENDS,
    "@fastify/proxy-addr 5.1.0..5.1.1": _DEPENDS,
    "fast-content-type-parse 3.0.0..4.0.0": _DEPENDS,
    "fastify-plugin 5.0.1..5.1.0": _DEPENDS,
    "json-schema-ref-resolver 3.0.0..3.0.1": _DEPENDS,
    "process-warning 5.0.0..5.1.0": _DEPENDS,
    "safe-regex2 5.1.1..5.1.2": _DEPENDS,
    "squid-bot 4123700": _WEAKENED,
    "squid-bot 79d00ab": {"nothing-stray": KEY},
    "squid-bot bb619ea": _LOST | _WEAKENED,
    "squid-bot d4f8ae2": _DEPENDS,
    "squid-bot ec87975": _WEAKENED,
}
