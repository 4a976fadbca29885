"""A receipt for people: in a terminal, in a comment, and in what an agent or the owner is told of an objection."""

from squid_bot.store.receipts import EvidenceFinding, Receipt
from squid_bot.text import counted, fenced, one_line

COMMENT_MARKER = "<!-- squid-bot:receipt -->"
_SIGNS = {"pass": "ok", "fail": "FAIL", "unknown": "?"}
LIMITS = "This does not show that the issue was understood, or that all of it was done."


def in_full(receipt: Receipt) -> str:
    findings = "\n".join(map(_lines_of, receipt.findings))
    return "\n\n".join(filter(None, [receipt.summary, findings, _facts(receipt), LIMITS]))


def as_a_comment(receipt: Receipt) -> str:
    """Names of tests are an agent's text, so all but the first line's verdict is kept as code."""
    summary, _, rest = in_full(receipt).partition("\n\n")
    opening = "<details open>" if receipt.objections else "<details>"
    folded = f"{opening}<summary>Findings</summary>\n\n{fenced(rest)}\n\n</details>"
    return f"{COMMENT_MARKER}\n**Evidence: {receipt.verdict}**\n\n{fenced(summary.partition(': ')[2])}\n\n{folded}"


def objections_of(receipt: Receipt) -> str:
    return "\n".join(finding.detail.replace("\n", "\n  - ") for finding in receipt.objections)


def _lines_of(finding: EvidenceFinding) -> str:
    return f"{_SIGNS[finding.outcome]:<5}{finding.rule:<18}{finding.detail}".replace("\n", "\n" + " " * 25)


def _facts(receipt: Receipt) -> str:
    return "\n".join(f"{name:<18}{value}" for name, value in facts_of(receipt).items())


def facts_of(receipt: Receipt) -> dict[str, str]:
    cost = "cost unknown" if receipt.usd is None else f"${receipt.usd:.2f}"
    facts = {
        "kind": receipt.kind + (f", {receipt.kind_from}" if receipt.kind_from else ""),
        "base": f"{receipt.base[:8]}, tree {receipt.base_tree[:8]}",
        "head": f"{receipt.head[:8]}, tree {receipt.head_tree[:8]}",
        "command": receipt.command
        and f"{receipt.command} ({receipt.seconds:.0f} s of trials, {receipt.suite_seconds:.0f} s for the suite)",
        "checks": ", ".join(f"{name} {state}" for name, state in receipt.checks.items()),
        "covered by": receipt.covered_by,
        "the agent claims": receipt.claim,
        "waived by": "the owner" if receipt.verdict == "waived" else "",
        "approved by": receipt.approved_by,
        "cost": receipt.runs and f"{counted(receipt.runs, 'run')}, {cost}",
        "merged as": receipt.commit and receipt.commit[:8],
    }
    return {name: one_line(str(value), 1500) for name, value in facts.items() if value}
