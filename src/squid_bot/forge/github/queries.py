"""Every GraphQL document. `make test-real` validates them against GitHub's own schema."""

import re
from collections.abc import Iterable

from squid_bot.forge.model import BASE_HISTORY

_BLOCKED_BY = "blockedBy(first: 50) { totalCount nodes { number repository { nameWithOwner } } }"
_NEWER_FIELDS = {"runAttempt": "runAttempt", "allowedMergeMethods": "allowedMergeMethods", "blockedBy": _BLOCKED_BY}


def unknown_fields(messages: Iterable[str]) -> set[str]:
    """Those that an older Enterprise server says it lacks, and that we can do without."""
    named = (re.match(r"Field '(\w+)' doesn't exist", message) for message in messages)
    return {found[1] for found in named if found and found[1] in _NEWER_FIELDS}


def without(fields: Iterable[str], document: str) -> str:
    for name in fields:
        document = document.replace(_NEWER_FIELDS[name], "")
    return document


_CHECKS = """
fragment Checks on Commit {
  oid
  checkSuites(last: 100) @include(if: $withChecks) {
    totalCount
    nodes {
      databaseId status conclusion createdAt branch { name }
      workflowRun { databaseId runAttempt event createdAt url workflow { databaseId name resourcePath } }
    }
  }
  statusCheckRollup @include(if: $withChecks) {
    contexts(first: 100) {
      totalCount
      nodes {
        __typename
        ... on CheckRun {
          databaseId name status conclusion startedAt completedAt detailsUrl title checkSuite { databaseId }
        }
        ... on StatusContext { context state createdAt targetUrl description }
      }
    }
  }
}"""

_WORKFLOWS = 'workflowFolder: file(path: ".github/workflows") @include(if: $withChecks) { oid }'

_LABELLED = "... on LabeledEvent { createdAt label { name } actor { __typename login } }"

# Six connections, so that a page of 20 with the base costs one point. With the comments, one of 19 does.
_PULL = f"""
fragment Pull on PullRequest {{
  id number title body url state createdAt updatedAt mergedAt isDraft isCrossRepository
  author {{ __typename login }} baseRefName headRefName headRefOid mergeCommit {{ oid }}
  mergeable mergeStateStatus reviewDecision isMergeQueueEnabled isInMergeQueue
  labels(first: 100) {{ totalCount nodes {{ name }} }}
  latestOpinionatedReviews(first: 100, writersOnly: true) {{ nodes {{ state }} }}
  timelineItems(
    last: 100
    itemTypes: [
      LABELED_EVENT, UNLABELED_EVENT, READY_FOR_REVIEW_EVENT, CONVERT_TO_DRAFT_EVENT, HEAD_REF_FORCE_PUSHED_EVENT
    ]
  ) {{
    pageInfo {{ hasPreviousPage }}
    nodes {{
      __typename
      {_LABELLED}
      ... on UnlabeledEvent {{ createdAt }}
      ... on ReadyForReviewEvent {{ createdAt }}
      ... on ConvertToDraftEvent {{ createdAt actor {{ __typename login }} }}
      ... on HeadRefForcePushedEvent {{ createdAt }}
    }}
  }}
  commits(last: 1) {{ nodes {{ commit {{ ...Checks {_WORKFLOWS} }} }} }}
  comments(first: 10) @include(if: $withComments) {{
    totalCount nodes {{ fullDatabaseId body createdAt author {{ __typename login }} }}
  }}
}}{_CHECKS}"""

# First parents only: `history` would mix in the commits of merged branches, and their failures.
_LINEAGE = "...Checks parents(first: 1) { nodes { " * (BASE_HISTORY - 1) + "...Checks" + " } }" * (BASE_HISTORY - 1)

_BASE = f"""
fragment Base on Ref {{
  repository {{ squashMergeAllowed mergeCommitAllowed rebaseMergeAllowed }}
  refUpdateRule {{ requiredStatusCheckContexts requiredApprovingReviewCount requiresLinearHistory }}
  rules(first: 100) {{
    nodes {{
      type
      parameters {{
        ... on RequiredStatusChecksParameters {{ requiredStatusChecks {{ context }} }}
        ... on PullRequestParameters {{ requiredApprovingReviewCount allowedMergeMethods }}
      }}
    }}
  }}
  target {{ ... on Commit {{ {_WORKFLOWS} {_LINEAGE} }} }}
}}"""

_LOG = """
fragment Log on PullRequestCommitConnection {
  pageInfo { hasNextPage endCursor }
  nodes { commit { message parents(first: 1) { totalCount } author { name email user { login } } } }
}"""

# Six connections, so that a page of 24 costs one point.
_ISSUE = f"""
fragment Ticket on Issue {{
  id number title body url state stateReason createdAt lastEditedAt author {{ __typename login }}
  labels(first: 100) {{ nodes {{ id name }} }}
  assignees(first: 20) {{ nodes {{ login }} }}
  comments {{ totalCount }}
  closedByPullRequestsReferences(first: 20) {{ nodes {{ number state }} }}
  {_BLOCKED_BY}
  userContentEdits(first: 100) {{ totalCount nodes {{ editedAt editor {{ __typename login }} }} }}
  timelineItems(last: 100, itemTypes: [LABELED_EVENT, RENAMED_TITLE_EVENT]) {{
    nodes {{ __typename {_LABELLED} ... on RenamedTitleEvent {{ createdAt actor {{ __typename login }} }} }}
  }}
}}"""

ACCESS = """
query Access($owner: String!, $name: String!) {
  viewer { login }
  repository(owner: $owner, name: $name) {
    viewerPermission defaultBranchRef { name }
    labels(first: 100, query: "shepherd") { nodes { name } }
  }
}"""

# `edges` names a pull request whose node an error has emptied.
PASS = f"""
query Pass(
  $owner: String!, $name: String!, $base: String!, $size: Int!, $after: String
  $withBase: Boolean!, $withChecks: Boolean!, $withComments: Boolean!
) {{
  repository(owner: $owner, name: $name) {{
    ref(qualifiedName: $base) @include(if: $withBase) {{ ...Base }}
    pullRequests(states: OPEN, first: $size, after: $after, orderBy: {{field: CREATED_AT, direction: ASC}}) {{
      pageInfo {{ hasNextPage endCursor }}
      edges {{ node {{ number title baseRefName headRefName headRefOid }} }}
      nodes {{ ...Pull }}
    }}
  }}
}}{_BASE}{_PULL}"""

ONE_PULL = f"""
query OnePull(
  $owner: String!, $name: String!, $base: String!, $number: Int!
  $withBase: Boolean!, $withChecks: Boolean!, $withComments: Boolean!
) {{
  repository(owner: $owner, name: $name) {{
    ref(qualifiedName: $base) @include(if: $withBase) {{ ...Base }}
    pullRequest(number: $number) {{
      ...Pull
      log: commits(first: 100) @include(if: $withBase) {{ ...Log }}
      closingIssuesReferences(first: 100) @include(if: $withBase) {{
        nodes {{ number repository {{ nameWithOwner }} }}
      }}
      firstIssue: closingIssuesReferences(first: 1) @include(if: $withChecks) {{
        nodes {{ repository {{ nameWithOwner }} ...Ticket }}
      }}
    }}
  }}
}}{_BASE}{_PULL}{_LOG}{_ISSUE}"""

MORE_COMMITS = f"""
query MoreCommits($owner: String!, $name: String!, $number: Int!, $after: String!) {{
  repository(owner: $owner, name: $name) {{
    pullRequest(number: $number) {{ log: commits(first: 100, after: $after) {{ ...Log }} }}
  }}
}}{_LOG}"""

PULL_HANDLE = """
query PullHandle($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) { id isDraft }
  }
}"""

BEFORE_MERGING = """
query BeforeMerging($owner: String!, $name: String!, $number: Int!, $base: String!) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) { id baseRefName isMergeQueueEnabled }
    ref(qualifiedName: $base) { target { oid } }
  }
}"""

REVIEWS = """
query Reviews($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      latestOpinionatedReviews(first: 100) {
        nodes { fullDatabaseId state body createdAt author { __typename login } }
      }
      reviewThreads(first: 100, after: $after) {
        pageInfo { hasNextPage endCursor }
        nodes {
          isResolved path line
          comments(first: 100) { nodes { fullDatabaseId body createdAt author { __typename login } } }
        }
      }
    }
  }
}"""

ISSUES = f"""
query Issues(
  $owner: String!, $name: String!, $labels: [String!], $states: [IssueState!], $size: Int!, $after: String
) {{
  repository(owner: $owner, name: $name) {{
    issues(
      states: $states, labels: $labels, first: $size, after: $after, orderBy: {{field: CREATED_AT, direction: ASC}}
    ) {{
      pageInfo {{ hasNextPage endCursor }}
      nodes {{ ...Ticket }}
    }}
  }}
}}{_ISSUE}"""

ONE_ISSUE = f"""
query OneIssue($owner: String!, $name: String!, $number: Int!) {{
  repository(owner: $owner, name: $name) {{ issue(number: $number) {{ ...Ticket }} }}
}}{_ISSUE}"""

MARK_READY = """
mutation MarkReady($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { clientMutationId } }"""

MARK_DRAFT = """
mutation MarkDraft($id: ID!) { convertPullRequestToDraft(input: {pullRequestId: $id}) { clientMutationId } }"""

ENQUEUE = """
mutation Enqueue($id: ID!, $head: GitObjectID!) {
  enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $head}) { clientMutationId }
}"""

DEQUEUE = """
mutation Dequeue($id: ID!) { dequeuePullRequest(input: {id: $id}) { clientMutationId } }"""

UNLABEL = """
mutation Unlabel($id: ID!, $labels: [ID!]!) {
  removeLabelsFromLabelable(input: {labelableId: $id, labelIds: $labels}) { clientMutationId }
}"""

OVERVIEW = """
query Overview($owner: String!, $name: String!) {
  repository(owner: $owner, name: $name) {
    defaultBranchRef { name }
    pullRequests(states: OPEN, first: 1) { totalCount }
  }
}"""

MERGED = """
query Merged($owner: String!, $name: String!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequests(states: MERGED, first: 100, after: $after, orderBy: {field: UPDATED_AT, direction: DESC}) {
      pageInfo { hasNextPage endCursor }
      nodes { number title headRefName headRefOid isCrossRepository mergedAt updatedAt author { __typename login } }
    }
  }
}"""
