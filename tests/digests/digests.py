"""Pins the behavior of `mtl` as digests of the output and exit status of many commands.

    digests.py MTL MODELS            compares with expected.tsv
    digests.py MTL MODELS --record   rewrites expected.tsv
    digests.py MTL MODELS --dump DIR also writes each output to DIR, for `diff -r`

MODELS is a directory of the random guarded models that the test `write_random_models` writes.
"""

import argparse
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PROJECT_ROOT = Path(__file__).resolve().parents[2]
EXPECTED_PATH = Path(__file__).with_name("expected.tsv")
STRATEGIES = ["random", "most-probable", "by-probability", "postman", "adaptive"]
GOALS = ["states", "requirements", "pairs", "classes", "boundaries", "'steps >= 200'", "'states or pairs >= 50%'"]
CRITERIA = ["single-path", "all-transition", "n-path", "all-path", "loop", "predicate"]
PROFILES = ["default", "uniform", "cpp", "ch", "cl", "opt"]
SEEDED_FAULTS = {"notes_api": ["reuses-ids", "drops-accents"], "window": ["sensor-sleeps", "reacts-late"]}


def list_files(directory: Path, pattern: str) -> list[str]:
    return sorted(str(path.relative_to(directory)) for path in directory.glob(pattern))


def list_commands(directory: Path) -> Iterator[tuple[str, str]]:
    """Yields each command with its group. A group has one line in expected.tsv."""
    for model in [*list_files(directory, "examples/*.mtl"), "examples/library/lending.mtl"]:
        for seed in (1, 2, 3):
            for strategy in STRATEGIES:
                yield f"run {model}", f"run {model} -s {strategy} --seed {seed} -f jsonl"
        yield f"fuzz {model}", f"run {model} -s fuzz -n 10 --seed 1 -f jsonl"
        for output_format in ("text", "csv", "stats"):
            yield f"run {model}", f"run {model} --seed 4 -f {output_format}"
        for goal in GOALS:
            yield f"goals {model}", f"run {model} -s adaptive --until {goal} --seed 1 -f jsonl"
        yield f"goals {model}", f"run {model} -s adaptive --max-length 6 --seed 1 -f jsonl"
        for profile in PROFILES:
            yield f"profile {model}", f"profile {model} --profile {profile}"
        yield f"analyze {model}", f"analyze {model} -n 2000 -f json"
        yield f"compare {model}", f"compare {model} --runs 2 --cap 5000 --seed 1 -f json"
        for output_format in ("svg", "dot", "mermaid"):
            yield f"graph {model}", f"graph {model} -f {output_format}"
        yield f"adapter {model}", f"adapter {model} --language python"
    for criterion in CRITERIA:
        yield "criteria", f"run examples/library/lending.mtl --criterion {criterion} -n 400 --seed 1 -f jsonl"
    for path in list_files(directory, "examples/import/*"):
        yield "import", f"import {path}"
    yield "learn", "learn examples/atm.mtl examples/logs/atm.csv"
    for path in list_files(directory, "fixtures/release-0.1.0/*.results.jsonl"):
        name = Path(path).name.split(".")[0]
        model = f"fixtures/release-0.1.0/{name}.{'json' if name == 'login' else 'mtl'}"
        yield "reliability", f"reliability {model} {path} --target 0.9 -f json"
    for name, faults in SEEDED_FAULTS.items():
        for fault in faults:
            adapter = f"python3 -B examples/systems/{name}.py --fault {fault}"
            yield "shrink", f"test examples/{name}.mtl -n 100 --seed 1 --shrink-time 1h -- {adapter}"
    # Some of these searches exhaust their budget, so their output also pins how much work each
    # operation is charged.
    for model in [*list_files(directory, "fixtures/guarded/*.mtl"), *list_files(directory, "unsolved/*.mtl")]:
        for strategy in ("postman", "adaptive"):
            yield f"search {model}", f"run {model} -s {strategy} --seed 1 -f jsonl"
    for index, model in enumerate(list_files(directory, "random/*.mtl")):
        for options in ("-s postman", "-s adaptive --until 'transitions and pairs'", "-s by-probability -n 5"):
            yield f"random models {index // 20}", f"run {model} {options} --seed 1 -f jsonl"


def prepare_inputs(directory: Path, random_models: Path) -> None:
    shutil.copytree(PROJECT_ROOT / "examples", directory / "examples")
    shutil.copytree(PROJECT_ROOT / "tests/suite/fixtures", directory / "fixtures")
    shutil.copytree(random_models, directory / "random")
    (directory / "unsolved").mkdir()
    counters = (directory / "fixtures/guarded/counters.mtl").read_text()
    (directory / "unsolved/counter.mtl").write_text(counters.replace("n >= 1000", "n == 1_000_000_000_000"))
    (directory / "unsolved/square.mtl").write_text(
        "model M { input x: int { 0..1000000 }; input y: int { 0..1000000 }; state A\n"
        "Invoke -> A on go(x, y); A -> End on hit when x * x == 2 * y * y + 3; A -> End on miss }"
    )


def compute_digests(binary: Path, directory: Path, dump_directory: Path | None) -> dict[str, str]:
    """Returns, by group, the digests of the exit status with standard output, and of standard error."""

    def run_command(command: str) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run([binary, *shlex.split(command)], cwd=directory, capture_output=True, check=False)

    commands = list(list_commands(directory))
    outputs: dict[str, list[bytes]] = {}
    with ThreadPoolExecutor(os.cpu_count()) as executor:
        results = executor.map(run_command, [command for _, command in commands])
        for (group, command), result in zip(commands, results, strict=True):
            streams = outputs.setdefault(group, [b"", b""])
            streams[0] += f"$ {command}\nstatus {result.returncode}\n".encode() + result.stdout
            streams[1] += f"$ {command}\n".encode() + result.stderr
    if dump_directory:
        dump_directory.mkdir(parents=True, exist_ok=True)
        for group, streams in outputs.items():
            for extension, stream in zip(("stdout", "stderr"), streams, strict=True):
                file_name = re.sub(r"\W", "_", group)
                (dump_directory / f"{file_name}.{extension}").write_bytes(stream)
    return {
        group: "\t".join(hashlib.sha256(stream).hexdigest()[:12] for stream in streams)
        for group, streams in outputs.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("random_models", type=Path)
    parser.add_argument("--record", action="store_true")
    parser.add_argument("--dump", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        prepare_inputs(Path(directory), arguments.random_models)
        digests = compute_digests(arguments.binary.resolve(), Path(directory), arguments.dump)
    lines = [f"{group}\t{digest}" for group, digest in digests.items()]
    if arguments.record:
        EXPECTED_PATH.write_text("".join(f"{line}\n" for line in lines))
    changed_groups = sorted({line.split("\t")[0] for line in set(lines) ^ set(EXPECTED_PATH.read_text().splitlines())})
    if changed_groups:
        sys.exit("the output has changed: " + ", ".join(changed_groups))
    print(f"{len(lines)} groups of commands give the recorded output")


if __name__ == "__main__":
    main()
