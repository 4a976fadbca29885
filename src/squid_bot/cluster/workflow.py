"""One run, as a workflow: attempts on any box until one reaches its end. It must replay, so it does nothing else."""

import asyncio
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, CancelledError

from squid_bot.cluster.wire import ATTEMPT_ACTIVITY, HANDED_BACK, RUN_WORKFLOW

MOST_FAILURES = 5
LONGEST_PAUSE_SECONDS = 60


@workflow.defn(name=RUN_WORKFLOW)
class RunWorkflow:
    @workflow.run
    async def run(self, order: str, heartbeat_seconds: float) -> str:
        # Counted here, because Temporal's own count of attempts would include those that were handed back.
        attempt = failures = 0
        while True:
            attempt += 1
            try:
                return await _attempt(order, attempt, heartbeat_seconds)
            except ActivityError as error:
                handed_back = isinstance(error.cause, ApplicationError) and error.cause.type == HANDED_BACK
                failures += not handed_back
                if isinstance(error.cause, CancelledError) or failures >= MOST_FAILURES:
                    raise
            # A box that has failed at the run hands it back for a while, and meanwhile another can take it.
            await asyncio.sleep(min(attempt, LONGEST_PAUSE_SECONDS))


async def _attempt(order: str, attempt: int, heartbeat_seconds: float) -> str:
    result: str = await workflow.execute_activity(
        ATTEMPT_ACTIVITY,
        args=[order, attempt],
        start_to_close_timeout=timedelta(days=30),  # the worker keeps the run's own time limit
        heartbeat_timeout=timedelta(seconds=heartbeat_seconds),
        retry_policy=RetryPolicy(maximum_attempts=1),
        cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
    )
    return result
