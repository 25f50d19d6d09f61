"""The types that a file in `systems/` uses, and the step counter that both tools share."""

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar

from hypothesis.stateful import RuleBasedStateMachine

DIRECTORY = Path(__file__).resolve().parent

FaultSet = Literal["tuning", "held-out"]
Outputs = dict[str, object]


class StepLimitReached(BaseException):
    """Ends a run. It is not an `Exception`, so that no tool reports a failure."""


@dataclass
class StepCounter:
    """Counts the resets and operations of one run, over all its tests."""

    max_steps: int
    step_count: int = 0

    def count_step(self) -> None:
        if self.step_count == self.max_steps:
            raise StepLimitReached
        self.step_count += 1


class System:
    """A system under test, correct if `fault` is None. Each construction is a reset, and counts as one step."""

    def __init__(self, fault: str | None, counter: StepCounter) -> None:
        counter.count_step()
        self.fault = fault
        self.counter = counter


SystemType = TypeVar("SystemType", bound=System)
Inputs = ParamSpec("Inputs")


def operation(
    method: Callable[Concatenate[SystemType, Inputs], Outputs],
) -> Callable[Concatenate[SystemType, Inputs], Outputs]:
    """Counts each call of `method` as one step.

    `method` is named after the model's event, and takes the event's inputs.
    """

    @functools.wraps(method)
    def count_and_call(system: SystemType, /, *args: Inputs.args, **kwargs: Inputs.kwargs) -> Outputs:
        system.counter.count_step()
        return method(system, *args, **kwargs)

    return count_and_call


@dataclass(frozen=True)
class Fault:
    name: str
    fault_set: FaultSet
    description: str


@dataclass(frozen=True)
class Benchmark:
    """The value of `BENCHMARK` in a file of `systems/`. The constructor of `machine` takes an instance of `system`."""

    system: type[System]
    machine: Callable[[Any], RuleBasedStateMachine]
    faults: list[Fault]


def list_system_names() -> list[str]:
    return sorted(path.stem for path in (DIRECTORY / "systems").glob("*.py"))


def load_benchmark(system_name: str) -> Benchmark:
    benchmark: Benchmark = importlib.import_module(f"systems.{system_name}").BENCHMARK
    return benchmark
