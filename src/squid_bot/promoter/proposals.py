"""What agents notice beside their task. It is queued only if the owner says so."""

from msgspec.structs import replace

from squid_bot.agents.lessons import fresh
from squid_bot.errors import NotFound, Refused
from squid_bot.promoter.own_issues import OwnIssues
from squid_bot.promoter.publisher import inert
from squid_bot.redaction import redact
from squid_bot.store.merges import Proposal
from squid_bot.store.store import Store
from squid_bot.text import one_line

MOST_FROM_ONE_RUN = 3


def note_proposals(store: Store, issue: int, lines: str, now: float) -> None:
    """One that was declined is not made again."""
    known = (proposal.text for proposal in store.proposals.all()) if lines else ()
    for text in fresh(redact(lines).splitlines(), known)[:MOST_FROM_ONE_RUN]:
        proposal = store.proposals.put(Proposal(store.database.next_number("proposal"), text, issue, now))
        store.ledger.add("proposed", issue, f"#{issue} proposal {proposal.id}: {text}")


def accept(store: Store, own_issues: OwnIssues, proposal_id: int, tier: str) -> int:
    """The number of its issue."""
    proposal = _find(store, proposal_id)
    text = inert(proposal.text)
    body = f"{text}\n\nAn agent noticed this while it worked on #{proposal.noticed_on}."
    number = own_issues.open(f"proposal {proposal.id}", one_line(text, 120), body, [tier])
    store.proposals.put(replace(proposal, state="accepted", issue=number))
    return number


def decline(store: Store, proposal_id: int) -> None:
    proposal = _find(store, proposal_id)
    if proposal.issue:
        raise Refused(f"proposal {proposal.id} is already issue #{proposal.issue}; close that instead")
    store.proposals.put(replace(proposal, state="declined"))


def _find(store: Store, proposal_id: int) -> Proposal:
    if proposal := store.proposals.get(proposal_id):
        return proposal
    raise NotFound(f"there is no proposal {proposal_id}; `squid-bot proposal list` has the open ones")
