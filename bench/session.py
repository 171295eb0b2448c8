"""A connection to the throwaway cluster of tools/with-cluster."""

import os
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import psycopg2


class Session:
    """In autocommit.  In its SQL, @FILES@ stands for a directory that the server can write."""

    def __init__(self) -> None:
        self.files = Path(os.environ["STRIDE_SCRATCH"])
        self.connection = psycopg2.connect("")
        self.connection.autocommit = True
        self.clients = ExitStack()  # programs that last as long as the session

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_exception: object) -> None:
        self.clients.close()
        self.connection.close()

    def connect(self, database: str) -> None:
        """Moves to a database, where new sessions and programs then go too."""
        os.environ["PGDATABASE"] = database
        self.connection.close()
        self.connection = psycopg2.connect("")
        self.connection.autocommit = True

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        with self.connection.cursor() as cursor:
            cursor.execute(sql.replace("@FILES@", str(self.files)))
            return cursor.fetchall() if cursor.description else []

    def value(self, sql: str) -> Any:
        return self.query(sql)[0][0]

    def seconds_for(self, sql: str) -> float:
        start = time.perf_counter()
        self.query(sql)
        return time.perf_counter() - start

    def time_cap(self) -> float:
        """The statement timeout in seconds, for peers that the server cannot stop."""
        return float(self.value("SELECT extract(epoch FROM current_setting('statement_timeout')::interval)"))
