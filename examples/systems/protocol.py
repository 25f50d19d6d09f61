"""The message loop of the example adapters: it reads one JSON line and writes one in reply."""

import json
import sys
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]


def serve(handle_message: Callable[[Json], Json]) -> None:
    """Reply to each message of `mtl test` with `handle_message`. An exception fails the test."""
    for line in sys.stdin.buffer:
        try:
            reply = handle_message(json.loads(line))
        except Exception as error:  # noqa: BLE001
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), flush=True)
