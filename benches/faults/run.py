"""Counts the steps that Hypothesis and `mtl` need to detect seeded faults. README.md describes the method."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, get_args

from harness import DIRECTORY, FaultSet, list_system_names, load_benchmark
from mtl_adapter import STEP_LIMIT_MESSAGE

TOOLS = ["hypothesis", "fuzz", "random", "adaptive"]
MAX_MEAN_RATIO = 1 / 8
MAX_FAULT_RATIO = 2
CORRECT_SYSTEM_STEPS = 2_000
ORACLE_FAILURE_KINDS = {"output", "observed", "state", "expect", "ensures", "error"}

# The step count at the first failure for each seed from 1, or None for a miss.
StepCounts = list[int | None]
# The step counts by tool, and then by `system.fault`.
Results = dict[str, dict[str, StepCounts]]


@dataclass(frozen=True)
class Run:
    """One run of a tool. An empty `fault_name` selects the correct system."""

    system_name: str
    fault_name: str
    max_steps: int
    seed: int

    def build_command(self, script_name: str) -> list[str]:
        return [sys.executable, str(DIRECTORY / script_name), self.system_name, self.fault_name, str(self.max_steps)]


def run_hypothesis(run: Run, scratch_directory: str) -> int | None:
    output = subprocess.check_output(
        [*run.build_command("hypothesis_worker.py"), str(run.seed)],
        env={**os.environ, "HYPOTHESIS_STORAGE_DIRECTORY": scratch_directory, "PYTHONHASHSEED": "0"},
    )
    step_count: int | None = json.loads(output)
    return step_count


def run_mtl(run: Run, mtl: str, strategy: str, scratch_directory: str) -> int | None:
    """Returns the adapter's step count at the first failed test, or None at the step limit.

    Terminates `mtl test` at its first result that is not a pass.
    """
    counts_path = Path(scratch_directory, "counts")
    errors_path = Path(scratch_directory, "errors")
    command = [mtl, "test", str(DIRECTORY / "models" / f"{run.system_name}.mtl"), "--strategy", strategy]
    # Each test costs a reset, so the step limit is reached before the last test.
    command += ["--seed", str(run.seed), "-n", str(run.max_steps + 1), "--shrink-time", "0", "--format", "jsonl"]
    command += ["--timeout", "60s", "--", *run.build_command("mtl_adapter.py"), str(counts_path)]
    with errors_path.open("w") as errors, subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as process:
        assert process.stdout is not None
        try:
            result = next((result for result in map(json.loads, process.stdout) if result["verdict"] != "pass"), None)
        finally:
            process.terminate()
            process.communicate()
    if result is None:
        sys.exit(f"{run}: `mtl test --strategy {strategy}` ended before the step limit:\n{errors_path.read_text()}")
    failure = result["failure"]
    if result["verdict"] == "fail" and failure["kind"] in ORACLE_FAILURE_KINDS:
        counts = (line.split() for line in counts_path.read_text().splitlines())
        return next(int(step_count) for test_id, step_count in counts if int(test_id) == result["id"])
    if failure["kind"] == "abort" and STEP_LIMIT_MESSAGE in failure["message"]:
        return None
    sys.exit(f"{run}: error in the model or the adapter under `{strategy}`: {failure}\n{errors_path.read_text()}")


def count_steps_to_failure(run: Run, tool: str, mtl: str) -> int | None:
    with tempfile.TemporaryDirectory() as scratch_directory:
        if tool == "hypothesis":
            return run_hypothesis(run, scratch_directory)
        return run_mtl(run, mtl, tool, scratch_directory)


def select_faults(fault_set: str | None, names: list[str]) -> list[str]:
    """Returns `system.fault` for each fault of `fault_set` that `names` selects.

    A name is SYSTEM, FAULT or SYSTEM.FAULT. An empty `names` selects every fault, and a
    `fault_set` of None selects both sets.
    """
    selected = []
    unmatched_names = set(names)
    for system_name in list_system_names():
        for fault in load_benchmark(system_name).faults:
            fault_id = f"{system_name}.{fault.name}"
            matching_names = {system_name, fault.name, fault_id}.intersection(names)
            if fault_set in (None, fault.fault_set) and (matching_names or not names):
                selected.append(fault_id)
                unmatched_names -= matching_names
    if unmatched_names or not selected:
        sys.exit(f"no fault matches --set {fault_set or '(any)'} --fault {' '.join(sorted(unmatched_names)) or '(any)'}")
    return selected


def load_baseline(path: Path, max_steps: int) -> dict[str, StepCounts]:
    baseline: dict[str, Any] = json.loads(path.read_text())
    if baseline["max_steps"] != max_steps:
        sys.exit(f"{path} was measured with --max-steps {baseline['max_steps']}, not {max_steps}")
    if "hypothesis" not in baseline["results"]:
        sys.exit(f"{path} has no results of Hypothesis")
    return dict(baseline["results"]["hypothesis"])


def compute_median(step_counts: StepCounts, max_steps: int) -> float:
    """A miss counts as `max_steps`, which is a lower bound of its step count."""
    return median(max_steps if step_count is None else step_count for step_count in step_counts)


def compute_ratios(results: Results, tool: str, max_steps: int) -> dict[str, float]:
    """Divides the median of `tool` by that of Hypothesis, for each fault."""
    return {
        fault_id: compute_median(step_counts, max_steps) / compute_median(results["hypothesis"][fault_id], max_steps)
        for fault_id, step_counts in results[tool].items()
    }


def print_table(results: Results, fault_ids: list[str], max_steps: int) -> None:
    columns = [["fault", *fault_ids, "geometric mean"]]
    for tool, step_counts_by_fault in results.items():
        runs = [step_counts_by_fault[fault_id] for fault_id in fault_ids]
        medians = [compute_median(step_counts, max_steps) for step_counts in runs]
        found_counts = [f"{len(step_counts) - step_counts.count(None)}/{len(step_counts)}" for step_counts in runs]
        columns.append([tool, *(f"{value:,.0f}" for value in [*medians, geometric_mean(medians)])])
        columns.append(["found", *found_counts, ""])
        if tool != "hypothesis" and "hypothesis" in results:
            ratios = list(compute_ratios(results, tool, max_steps).values())
            columns.append(["ratio", *(f"{ratio:.3f}" for ratio in [*ratios, geometric_mean(ratios)])])
    widths = [max(map(len, column)) for column in columns]
    for label, *cells in zip(*columns, strict=True):
        print(label.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ")
    print(f"Median steps to the first failure; a miss counts as {max_steps:,}.")


def list_missed_targets(results: Results, max_steps: int) -> list[str]:
    if "fuzz" not in results or "hypothesis" not in results:
        return ["the targets compare `fuzz` with `hypothesis`, and need the results of both"]
    missed_targets = [
        f"{fault_id}: `fuzz` misses it in {step_counts.count(None)} of {len(step_counts)} runs"
        for fault_id, step_counts in results["fuzz"].items()
        if None in step_counts
    ]
    ratios = compute_ratios(results, "fuzz", max_steps)
    missed_targets += [
        f"{fault_id}: the ratio {ratio:.3f} exceeds {MAX_FAULT_RATIO}" for fault_id, ratio in ratios.items() if ratio > MAX_FAULT_RATIO
    ]
    if (mean_ratio := geometric_mean(ratios.values())) > MAX_MEAN_RATIO:
        missed_targets.append(f"the geometric mean of the ratios, {mean_ratio:.3f}, exceeds {MAX_MEAN_RATIO}")
    return missed_targets


def parse_positive_integer(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mtl", default="mtl", metavar="PATH", help="the executable (default: mtl)")
    parser.add_argument("--tool", nargs="+", action="extend", choices=TOOLS, help="default: hypothesis and fuzz")
    parser.add_argument("--set", choices=get_args(FaultSet), help="default: both")
    parser.add_argument("--fault", nargs="+", action="extend", default=[], metavar="NAME", help="FAULT, SYSTEM or SYSTEM.FAULT")
    parser.add_argument("--seeds", type=parse_positive_integer, default=9, metavar="N", help="use seeds 1 to N (default: 9)")
    parser.add_argument("--max-steps", type=parse_positive_integer, default=20_000, metavar="N", help="per run (default: 20000)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the step count of every run")
    parser.add_argument("--baseline", type=Path, metavar="FILE", help="reuse the results of Hypothesis in this file of --json")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    max_steps: int = arguments.max_steps
    fault_ids = select_faults(arguments.set, arguments.fault)
    tools = set(arguments.tool or ["hypothesis", "fuzz"])
    baseline = {}
    if arguments.baseline:
        baseline = load_baseline(arguments.baseline, max_steps)
        tools.add("hypothesis")

    results: Results = {}
    for tool in sorted(tools, key=TOOLS.index):
        results[tool] = {}
        checked_system_names = set()
        for fault_id in fault_ids:
            if tool == "hypothesis" and fault_id in baseline:
                results[tool][fault_id] = baseline[fault_id]
                continue
            system_name, fault_name = fault_id.split(".")
            if system_name not in checked_system_names:
                checked_system_names.add(system_name)
                if count_steps_to_failure(Run(system_name, "", CORRECT_SYSTEM_STEPS, seed=1), tool, arguments.mtl) is not None:
                    sys.exit(f"the correct system `{system_name}` fails under `{tool}`")
            runs = [Run(system_name, fault_name, max_steps, seed) for seed in range(1, arguments.seeds + 1)]
            results[tool][fault_id] = [count_steps_to_failure(run, tool, arguments.mtl) for run in runs]
            print(tool, fault_id, json.dumps(results[tool][fault_id]), file=sys.stderr)

    if arguments.json:
        report = {"max_steps": max_steps, "hypothesis_version": version("hypothesis"), "results": results}
        arguments.json.write_text(json.dumps(report, indent=1) + "\n")
    print_table(results, fault_ids, max_steps)
    missed_targets = list_missed_targets(results, max_steps)
    print("\n".join(f"not met: {target}" for target in missed_targets) or "All targets are met.")
    return 1 if missed_targets else 0


if __name__ == "__main__":
    sys.exit(main())
