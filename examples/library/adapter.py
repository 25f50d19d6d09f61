"""The `mtl test` adapter for library.py: `python3 adapter.py [PROGRAM]`.

The adapter calls a method only for a message that has no sender. It records the calls that the
objects then make on each other, and compares each with the next message of the collaboration.
"""

import json
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

Json = dict[str, Any]

METHODS = {
    "desk": ["open", "scan", "close"],
    "card": ["borrow"],
    "shelf": ["take"],
    "account": ["charge"],
    "mailer": ["send"],
}


class TestRun:
    """The objects and the recorded calls of one test."""

    def __init__(self, program: Json) -> None:
        self.program = program
        self.initial_values: Json = {}
        self.objects: Json = {}
        self.pending_calls: list[Json] = []
        self.caller_stack: list[str | None] = [None]

    def handle_step(self, message: Json) -> Json:
        if message["event"] == "set_up":
            self.initial_values.update(message["inputs"])
            return {}
        if not self.objects:
            self.create_objects()
        if message.get("sender") is None and self.pending_calls:
            return {"error": f"unexpected call, not in the collaboration: {self.pending_calls[0]}"}
        if message["event"] == "inspect":
            return {"outputs": {f"{name}.after": self.read_fields(name) for name in self.objects}}
        if message["sender"] is None:
            getattr(self.objects[message["object"]], message["message"])(**message["inputs"])
        call = self.pending_calls.pop(0) if self.pending_calls else {}
        if any(call.get(key) != message[key] for key in ["sender", "event", "inputs"]):
            return {"error": f"expected a call of {message['event']}, got {call or 'no call'}"}
        return {"outputs": call["outputs"]}

    def create_objects(self) -> None:
        classes, values = self.program, self.initial_values
        shelf = classes["Shelf"](**values["shelf"])
        account = classes["Account"](**values["account"])
        card = classes["Card"](shelf, **values["card"])
        mailer = classes["Mailer"]()
        desk = classes["Desk"](card, account, mailer, **values["desk"])
        desk.late, desk.wants_receipt = values["late"], values["wants_receipt"]
        self.objects = dict(zip(METHODS, [desk, card, shelf, account, mailer], strict=True))
        for name, target in self.objects.items():
            for method in METHODS[name]:
                setattr(target, method, self.wrap_method(name, method, getattr(target, method)))

    def wrap_method(self, name: str, method: str, body: Callable[..., None]) -> Callable[..., None]:
        """Wrap `body`, the method `method` of the object `name`, so that it records each call."""

        def wrapper(**inputs: Any) -> None:
            outputs = {f"{name}.before": self.read_fields(name)}
            event, sender = f"{name}.{method}", self.caller_stack[-1]
            self.pending_calls.append({"sender": sender, "event": event, "inputs": inputs, "outputs": outputs})
            self.caller_stack.append(name)
            body(**inputs)
            self.caller_stack.pop()
            outputs[f"{name}.after"] = self.read_fields(name)

        return wrapper

    def read_fields(self, name: str) -> Json:
        return {field: getattr(self.objects[name], field) for field in self.initial_values.get(name, {})}


def main() -> None:
    path = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("library.py")
    program = runpy.run_path(str(path))
    test_run = TestRun(program)
    for line in sys.stdin:
        message = json.loads(line)
        if message["type"] == "start":
            test_run = TestRun(program)
        print(json.dumps(test_run.handle_step(message) if message["type"] == "step" else {}), flush=True)


if __name__ == "__main__":
    main()
