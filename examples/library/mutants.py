"""Runs mutation testing on `library.py`, and prints how many mutants each criterion kills.

Usage: `python3 mutants.py`. Each mutation operator is applied to every matching statement, one
statement per mutant. Constructors are not mutated, because tests use them only for setup.
Set MTL if `mtl` is not on the PATH.
"""

import ast
import copy
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

EXAMPLE_DIRECTORY = Path(__file__).parent
CRITERIA = ["single-path", "loop", "predicate", "all-transition", "n-path -n 20", "all-path"]
COLLABORATORS = {"shelf", "card", "account", "mailer"}


def generate_mutations(node: ast.stmt, states: list[str]) -> Iterator[tuple[str, list[ast.stmt]]]:
    """Yield the description and the replacement statements of each mutation that applies to `node`."""
    match node:
        case ast.Expr(ast.Call(ast.Attribute(ast.Attribute(attr=receiver)), keywords=arguments)):
            if receiver not in COLLABORATORS:
                return
            yield "a call is omitted", [ast.Pass()]
            yield "a call is duplicated", [node, node]
            for argument in arguments:
                mutated_call = ast.unparse(node).replace(ast.unparse(argument), f"{ast.unparse(argument)} + 1")
                yield "an argument is off by one", ast.parse(mutated_call).body
        case ast.Assign([ast.Attribute(attr="state")], ast.Constant(state)):
            yield "a state change is omitted", [ast.Pass()]
            for other_state in states:
                if other_state != state:
                    yield "the wrong state is entered", ast.parse(f"self.state = {other_state!r}").body
        case ast.AugAssign():
            yield "an update is omitted", [ast.Pass()]
            yield "an update is duplicated", [node, node]
        case ast.If(_, body, else_body):
            yield "a condition is always true", body
            yield "a condition is always false", else_body or [ast.Pass()]


def generate_mutants(source: str, model: str) -> Iterator[tuple[str, str]]:
    """Yield the description and the source of each mutant of `source`. `model` supplies the state names."""
    tree = ast.parse(source)
    for class_node in [node for node in tree.body if isinstance(node, ast.ClassDef)]:
        class_match = re.search(rf"class {class_node.name} \{{.*?\n\}}", model, re.DOTALL)
        state_lists = re.findall(r"^  state ([\w, ]+)", class_match[0] if class_match else "", re.MULTILINE)
        states = [state.strip() for state_list in state_lists for state in state_list.split(",")]
        methods = [node for node in class_node.body if isinstance(node, ast.FunctionDef) and node.name != "__init__"]
        method_nodes = [node for method in methods for node in ast.walk(method)]
        blocks = [getattr(node, field, []) for node in method_nodes for field in ("body", "orelse")]
        for block in blocks:
            original = copy.copy(block)
            for index, statement in enumerate(original):
                for description, replacement in generate_mutations(statement, states):
                    block[index : index + 1] = replacement
                    yield f"line {statement.lineno}: {description}", ast.unparse(tree)
                    block[:] = original


def run_mtl(command: str, criterion: str, *extra_arguments: str) -> subprocess.CompletedProcess[str]:
    options = f"--seed 1 --format stats --criterion {criterion}".split()
    arguments = [os.environ.get("MTL", "mtl"), command, str(EXAMPLE_DIRECTORY / "lending.mtl"), *options, *extra_arguments]
    return subprocess.run(arguments, capture_output=True, text=True, check=False)


def has_failing_test(criterion: str, program: Path) -> bool:
    with tempfile.TemporaryDirectory() as directory:
        results_path = Path(directory, "results.jsonl")
        adapter_command = [sys.executable, str(EXAMPLE_DIRECTORY / "adapter.py"), str(program)]
        run_mtl("test", criterion, "--shrink-time", "0s", "--results", str(results_path), "--", *adapter_command)
        return any(json.loads(line)["verdict"] == "fail" for line in results_path.read_text().splitlines())


def main() -> None:
    program = EXAMPLE_DIRECTORY / "library.py"
    mutants = list(generate_mutants(program.read_text(), (EXAMPLE_DIRECTORY / "lending.mtl").read_text()))
    print(f"| Criterion | Paths | Faults found, of {len(mutants)} |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, f"mutant_{index}.py") for index in range(len(mutants))]
        for path, (_, source) in zip(paths, mutants, strict=True):
            path.write_text(source)
        for criterion in CRITERIA:
            if has_failing_test(criterion, program):
                sys.exit(f"the unmutated program fails under the criterion {criterion}")
            survivors = [
                description
                for path, (description, _) in zip(paths, mutants, strict=True)
                if not has_failing_test(criterion, path)
            ]
            test_count = json.loads(run_mtl("run", criterion).stdout)["tests"]
            print(f"| `{criterion}` | {test_count} | {len(mutants) - len(survivors)} |")
    for survivor in survivors:
        print(f"survives all-path: {survivor}")


if __name__ == "__main__":
    main()
