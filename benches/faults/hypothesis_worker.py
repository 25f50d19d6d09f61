"""One run of Hypothesis: `hypothesis_worker.py SYSTEM FAULT MAX_STEPS SEED`, with an empty FAULT for none.

It prints the step count at the first failure, or `null`. Hypothesis draws constants from the source of all imported local
modules, so each run has its own process, which imports only one system.
"""

import json
import os
import sys
from typing import NoReturn

from harness import StepCounter, StepLimitReached, load_benchmark
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.errors import HypothesisException
from hypothesis.stateful import RuleBasedStateMachine, run_state_machine_as_test


def exit_with_result(step_count: int | None) -> NoReturn:
    """Exits without an exception, which Hypothesis would replay or report as flaky."""
    print(json.dumps(step_count), flush=True)
    os._exit(0)


def main() -> None:
    system_name, fault, max_steps, seed_value = sys.argv[1:]
    benchmark = load_benchmark(system_name)
    counter = StepCounter(int(max_steps))

    def exit_if_finished() -> None:
        """Serves as `teardown`, which Hypothesis calls while the exception of a rule propagates."""
        error = sys.exception()
        if isinstance(error, StepLimitReached):
            exit_with_result(None)
        if isinstance(error, Exception) and not isinstance(error, HypothesisException):
            exit_with_result(counter.step_count)

    @seed(int(seed_value))
    def create_machine() -> RuleBasedStateMachine:
        try:
            machine = benchmark.machine(benchmark.system(fault or None, counter))
        except StepLimitReached:
            exit_with_result(None)
        machine.teardown = exit_if_finished  # type: ignore[method-assign]
        return machine

    run_settings = settings(
        settings.get_profile("default"),
        max_examples=sys.maxsize,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),  # The default for state machines.
    )
    run_state_machine_as_test(create_machine, settings=run_settings)  # type: ignore[arg-type]
    sys.exit(f"Hypothesis stopped after {counter.step_count} of {max_steps} steps without a failure")


if __name__ == "__main__":
    main()
