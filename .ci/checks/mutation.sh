#!/usr/bin/env bash
# On learned protocol machines, `mutation` kills every single output and transfer fault. By geometric mean, its size is at most 0.6 of
# the smallest complete suite of any peer.
set -euo pipefail
shared=${MTL_SHARED:-../shared}

python3 -B - "$MTL" "$shared" <<'PYTHON'
import csv
import statistics
import subprocess
import sys

mtl, shared = sys.argv[1:]
sys.path.insert(0, f"{shared}/benchmarks")
import mealy


def count_survivors(machine: mealy.Machine, suite: list[tuple[int, ...]]) -> int:
    """Returns the number of non-equivalent single faults that `suite` does not kill.

    A test kills the output faults of each transition that it takes.
    """
    occurrences = mealy.index_transitions(machine, suite)
    survivor_count = 0
    for state, outputs in enumerate(machine.outputs):
        for symbol, output in enumerate(outputs):
            survivor_count += (state, symbol) not in occurrences
            for target in range(len(machine.targets)):
                mutant = mealy.Mutant(state, symbol, output, target)
                if not mealy.is_killed(machine, mutant, suite, occurrences):
                    survivor_count += not mealy.is_equivalent(machine, mutant)
    return survivor_count


peer_sizes: dict[str, list[int]] = {}
with open(f"{shared}/benchmarks/peer_sizes.tsv", encoding="utf-8") as table:
    for row in csv.DictReader(table, delimiter="\t"):
        if row["extra_states"] == "0":
            peer_sizes.setdefault(row["file"], []).append(int(row["inputs_plus_resets"]))

ratios = []
for name, sizes in peer_sizes.items():
    path = f"{shared}/corpus/dot/{name}"
    command = [mtl, "run", path, "--strategy", "mutation", "--format", "jsonl"]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    machine = mealy.read_dot(path)
    suite = mealy.read_suite(machine, lines)
    print(f"{name}: size {mealy.get_size(suite)}; the best peer has {min(sizes)}")
    if survivor_count := count_survivors(machine, suite):
        sys.exit(f"{survivor_count} faults survive")
    ratios.append(mealy.get_size(suite) / min(sizes))

mean_ratio = statistics.geometric_mean(ratios)
print(f"geometric mean of the size ratios: {mean_ratio:.3f}")
if mean_ratio > 0.6:
    sys.exit("the mean exceeds 0.6")
PYTHON
