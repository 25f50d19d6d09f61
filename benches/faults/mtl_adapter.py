"""The `mtl` adapter of every system: `mtl_adapter.py SYSTEM FAULT MAX_STEPS COUNTS_FILE`, with an empty FAULT for none.

After each test it appends the test's id and the cumulative step count to COUNTS_FILE.
It does not check the outputs.
"""

import json
import sys

from harness import StepCounter, StepLimitReached, load_benchmark

STEP_LIMIT_MESSAGE = "the step limit is reached"


def main() -> None:
    system_name, fault, max_steps, counts_path = sys.argv[1:]
    benchmark = load_benchmark(system_name)
    counter = StepCounter(int(max_steps))
    with open(counts_path, "a", buffering=1) as counts_file:
        for line in sys.stdin:
            message = json.loads(line)
            reply: dict[str, object] = {}
            try:
                if message["type"] == "start":
                    test_id = message["test"]
                    system = benchmark.system(fault or None, counter)
                elif message["type"] == "end":
                    print(test_id, counter.step_count, file=counts_file)
                else:
                    inputs = message.get("inputs", {})
                    if "after_ms" in message:
                        inputs["after_ms"] = message["after_ms"]
                    reply["outputs"] = getattr(system, message["event"])(**inputs)
            except StepLimitReached:
                reply["abort"] = STEP_LIMIT_MESSAGE
            except Exception as error:  # noqa: BLE001 - Hypothesis also reports any exception of the system as a failure.
                reply["error"] = repr(error)
            print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
