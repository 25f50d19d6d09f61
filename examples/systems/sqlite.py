"""The adapter for examples/sqlite.mtl. The system under test is an in-memory SQLite database.

mtl test examples/sqlite.mtl -n 1000 -- python3 examples/systems/sqlite.py
"""

import sqlite3

from protocol import Json, serve

STATEMENTS = {
    "open": "CREATE TABLE pairs (key INTEGER PRIMARY KEY, value INTEGER)",
    "put": "INSERT OR REPLACE INTO pairs VALUES (:key, :value)",
    "get": "SELECT value FROM pairs WHERE key = :key",
    "delete": "DELETE FROM pairs WHERE key = :key",
    "begin": "BEGIN",
    "commit": "COMMIT",
    "rollback": "ROLLBACK",
    "savepoint": "SAVEPOINT {name}",
    "release": "RELEASE {name}",
    "rollback_to": "ROLLBACK TO {name}",
}


def connect() -> sqlite3.Connection:
    # With no isolation level, Python does not open transactions implicitly.
    return sqlite3.connect(":memory:", isolation_level=None)


class Adapter:
    def __init__(self) -> None:
        self.database = connect()

    def handle_message(self, message: Json) -> Json:
        if message["type"] == "start":
            self.database.close()
            self.database = connect()
        if message["type"] != "step":
            return {}
        if message["event"] == "close":
            self.database.close()
            return {"outputs": {"error": None}}
        return {"outputs": self.execute(STATEMENTS[message["event"]], message["inputs"])}

    def execute(self, statement: str, inputs: Json) -> Json:
        # A savepoint's name cannot be a parameter, so it is quoted.
        name = '"' + inputs.get("name", "").replace('"', '""') + '"'
        row, error = None, None
        try:
            row = self.database.execute(statement.format(name=name), inputs).fetchone()
        except sqlite3.OperationalError as exception:
            error = str(exception)
        return {
            "error": error,
            "found": row[0] if row else None,
            "in_transaction": self.database.in_transaction,
        }


if __name__ == "__main__":
    serve(Adapter().handle_message)
