"""A notes service, and its adapter for examples/notes_api.mtl.

mtl test examples/notes_api.mtl -- python3 examples/systems/notes_api.py [--fault NAME]
"""

import argparse

from protocol import Json, serve

FAULTS = [
    "crashes-on-unknown-id",
    "refuses-empty-text",
    "drops-accents",
    "lists-deleted-notes",
    "lists-newest-first",
    "reuses-ids",
    "ignores-limit",
]


class NotesService:
    """The system under test. `create`, `read` and `delete` return an HTTP status, with any payload."""

    def __init__(self, faults: list[str]) -> None:
        self.faults = faults
        self.texts: dict[int, str] = {}
        self.created_ids: list[int] = []

    def create(self, text: str) -> tuple[int, int | None]:
        if "refuses-empty-text" in self.faults and not text:
            return 400, None
        if "drops-accents" in self.faults:
            text = text.encode("ascii", "replace").decode()
        used_ids = self.texts if "reuses-ids" in self.faults else self.created_ids
        new_id = 1001 + len(used_ids)
        self.texts[new_id] = text
        self.created_ids.append(new_id)
        return 201, new_id

    def read(self, note_id: int) -> tuple[int, str | None]:
        if note_id in self.texts or "crashes-on-unknown-id" in self.faults:
            return 200, self.texts[note_id]
        return 404, None

    def delete(self, note_id: int) -> int:
        return 404 if self.texts.pop(note_id, None) is None else 204

    def list_ids(self, limit: int) -> list[int]:
        ids = list(self.created_ids if "lists-deleted-notes" in self.faults else self.texts)
        if "lists-newest-first" in self.faults:
            ids.reverse()
        return ids if "ignores-limit" in self.faults else ids[:limit]


class Adapter:
    def __init__(self, faults: list[str]) -> None:
        self.service = NotesService(faults)

    def handle_message(self, message: Json) -> Json:
        if message["type"] == "start":
            self.service = NotesService(self.service.faults)
        if message["type"] != "step":
            return {}
        event, inputs = message["event"], message["inputs"]
        if event == "create":
            status, new_id = self.service.create(inputs["text"])
            observed = {} if new_id is None else {"new_id": new_id}
            return {"outputs": {"status": status}, "observed": observed}
        if event == "read":
            status, body = self.service.read(inputs["id"])
            return {"outputs": {"status": status, "body": body}}
        if event == "delete":
            return {"outputs": {"status": self.service.delete(inputs["id"])}}
        if event == "list":
            return {"outputs": {"ids": self.service.list_ids(inputs["limit"])}}
        if event in ("log_in", "log_out"):
            return {"outputs": {"status": 200}}
        return {"abort": f"unknown event {event}"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fault", action="append", choices=FAULTS, default=[])
    serve(Adapter(parser.parse_args().fault).handle_message)
