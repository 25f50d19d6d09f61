"""A power window's controller on a simulated clock, and its adapter for examples/window.mtl.

mtl test examples/window.mtl -- python3 examples/systems/window.py [--fault NAME]
"""

import argparse

from protocol import Json, serve

FAULTS = [
    "ignores-release",
    "pinches-harder",
    "reacts-late",
    "reverses-too-little",
    "jams-on-third-press",
    "sensor-sleeps",
]

TICK_MS = 10


class Controller:
    """The system under test."""

    def __init__(self, faults: list[str]) -> None:
        self.faults = faults
        self.pinch_force = 120.0 if "pinches-harder" in faults else 100.0
        self.reaction_ms = 150 if "reacts-late" in faults else 100
        self.mm_per_tick = 1.1 if "reverses-too-little" in faults else 1.23
        self.motor = "Off"
        self.reversed_mm = 0.0
        self.press_count = 0
        self.reading_count = 0
        self.countdown_ms = 0

    def press_up(self) -> None:
        self.press_count += 1
        self.reading_count = 0
        if not ("jams-on-third-press" in self.faults and self.press_count == 3):
            self.motor = "Up"

    def release(self) -> None:
        if "ignores-release" not in self.faults:
            self.motor = "Off"

    def sense(self, force: float) -> None:
        self.reading_count += 1
        is_sensor_disabled = "sensor-sleeps" in self.faults and self.reading_count > 3
        if force >= self.pinch_force and not is_sensor_disabled:
            self.countdown_ms = self.reaction_ms

    def tick(self) -> None:
        if self.motor == "Down":
            self.reversed_mm += self.mm_per_tick
        if self.countdown_ms == 0:
            return
        self.countdown_ms -= TICK_MS
        if self.countdown_ms == 0 and self.motor == "Up":
            self.motor, self.reversed_mm, self.countdown_ms = "Down", 0.0, 1000
        elif self.countdown_ms == 0:
            self.motor = "Off"


class Adapter:
    def __init__(self, faults: list[str]) -> None:
        self.controller = Controller(faults)

    def handle_message(self, message: Json) -> Json:
        if message["type"] == "start":
            self.controller = Controller(self.controller.faults)
        controller = self.controller
        elapsed_ms = message.get("ms", 0) + message.get("after_ms", 0)
        for _ in range(elapsed_ms // TICK_MS):
            controller.tick()
        event = message.get("event")
        if event == "press_up":
            controller.press_up()
        elif event == "release":
            controller.release()
        elif event == "sense":
            controller.sense(message["inputs"]["force"])
        return {"outputs": {"motor": controller.motor, "reversed_mm": controller.reversed_mm}}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fault", action="append", choices=FAULTS, default=[])
    serve(Adapter(parser.parse_args().fault).handle_message)
