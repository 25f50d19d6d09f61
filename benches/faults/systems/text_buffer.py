"""The text of an editor, with undo and redo."""

from collections import deque
from string import ascii_lowercase

from harness import Benchmark, Fault, Outputs, StepCounter, System, operation
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

UNDO_LIMIT = 10
MAX_CHUNK_LENGTH = 256


class TextBuffer(System):
    """Stores the text in chunks, which the versions in the undo ring buffer and the redo stack share."""

    def __init__(self, fault: str | None, counter: StepCounter) -> None:
        super().__init__(fault, counter)
        self.chunks = [""]
        self.undo_ring = [[""] for _ in range(UNDO_LIMIT)]
        self.undo_index = 0
        self.undo_count = 0
        self.redo_stack: list[list[str]] = []

    def save_version(self) -> None:
        self.undo_ring[self.undo_index] = self.chunks.copy()
        self.undo_index = (self.undo_index + 1) % UNDO_LIMIT
        if self.undo_count < UNDO_LIMIT or self.fault == "undo_count_exceeds_ring_size":
            self.undo_count += 1

    def get_outputs(self) -> Outputs:
        return {"content": "".join(self.chunks)}

    @operation
    def insert(self, position: int, letter: str, length: int) -> Outputs:
        self.save_version()
        self.redo_stack.clear()
        index = 0
        while position > len(self.chunks[index]):
            position -= len(self.chunks[index])
            index += 1
        chunk = self.chunks[index][:position] + letter * length + self.chunks[index][position:]
        middle = len(chunk) // 2
        self.chunks[index : index + 1] = [chunk[:middle], chunk[middle:]] if len(chunk) > MAX_CHUNK_LENGTH else [chunk]
        return self.get_outputs()

    @operation
    def delete(self, position: int, length: int) -> Outputs:
        if position >= sum(map(len, self.chunks)):
            return self.get_outputs()
        self.save_version()
        if self.fault != "delete_keeps_redo_stack":
            self.redo_stack.clear()
        for index, chunk in enumerate(self.chunks):
            if position >= len(chunk):
                position -= len(chunk)
                continue
            self.chunks[index] = chunk[:position] + chunk[position + length :]
            length -= len(chunk) - position
            if length <= 0:
                break
            if self.fault != "offset_not_reset_in_next_chunk":
                position = 0
        return self.get_outputs()

    @operation
    def undo(self) -> Outputs:
        if self.undo_count:
            self.redo_stack.append(self.chunks)
            self.undo_count -= 1
            self.undo_index = (self.undo_index - 1) % UNDO_LIMIT
            self.chunks = self.undo_ring[self.undo_index].copy()
        return self.get_outputs()

    @operation
    def redo(self) -> Outputs:
        if self.redo_stack:
            self.save_version()
            self.chunks = self.redo_stack.pop()
        return self.get_outputs()


LENGTHS = st.integers(1, 80)
POSITIONS = st.runner().flatmap(lambda machine: st.integers(0, len(machine.text)))


class TextBufferMachine(RuleBasedStateMachine):
    def __init__(self, buffer: TextBuffer) -> None:
        super().__init__()
        self.buffer = buffer
        self.text = ""
        self.undo_stack: deque[str] = deque(maxlen=UNDO_LIMIT)
        self.redo_stack: list[str] = []

    def apply_edit(self, text: str) -> None:
        self.undo_stack.append(self.text)
        self.redo_stack.clear()
        self.text = text

    @rule(position=POSITIONS, letter=st.sampled_from(ascii_lowercase), length=LENGTHS)
    def insert(self, position: int, letter: str, length: int) -> None:
        self.apply_edit(self.text[:position] + letter * length + self.text[position:])
        assert self.buffer.insert(position, letter, length) == {"content": self.text}

    @rule(position=POSITIONS, length=LENGTHS)
    def delete(self, position: int, length: int) -> None:
        if position < len(self.text):
            self.apply_edit(self.text[:position] + self.text[position + length :])
        assert self.buffer.delete(position, length) == {"content": self.text}

    @rule()
    def undo(self) -> None:
        if self.undo_stack:
            self.redo_stack.append(self.text)
            self.text = self.undo_stack.pop()
        assert self.buffer.undo() == {"content": self.text}

    @rule()
    def redo(self) -> None:
        if self.redo_stack:
            self.undo_stack.append(self.text)
            self.text = self.redo_stack.pop()
        assert self.buffer.redo() == {"content": self.text}


BENCHMARK = Benchmark(
    TextBuffer,
    TextBufferMachine,
    [
        Fault("delete_keeps_redo_stack", "held-out", "`delete` does not clear the redo stack."),
        Fault("offset_not_reset_in_next_chunk", "held-out", "A deletion that spans two chunks uses the first one's offset in both."),
        Fault("undo_count_exceeds_ring_size", "held-out", "`undo` continues past the oldest version in the ring buffer."),
    ],
)
