"""Restarts the throwaway server with other memory settings, and copies whole databases on it."""

import os
import subprocess
from pathlib import Path

from .session import Session

AS_SERVER = Path(__file__).parents[1] / "tools" / "as-server"

# Everything is cached, and checkpoints happen between runs, never during one.
AMPLE_MEMORY = {"shared_buffers": "2GB", "checkpoint_timeout": "1d", "min_wal_size": "4GB", "max_wal_size": "32GB"}

HOME = "postgres"
COPY = "run"


class Server:
    """Leaves the session connected to the database in which the next run is to happen."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.has_ample_memory: bool | None = None
        self.templates: dict[str, str] = {}  # names, by the SQL that filled them

    def set_memory(self, ample: bool) -> None:
        self.session.connect(HOME)
        if ample == self.has_ample_memory:
            return
        for name, value in AMPLE_MEMORY.items():
            self.session.query(f"ALTER SYSTEM SET {name} = " + (f"'{value}'" if ample else "DEFAULT"))
        subprocess.run([AS_SERVER, "pg_ctl", "restart", "--silent", "--log", os.environ["STRIDE_SERVER_LOG"]],
                       check=True)
        self.session.connect(HOME)
        self.has_ample_memory = ample

    def allocate_wal(self, size: int) -> None:
        """Create WAL files for checkpoints to recycle, or the first contender would pay for them."""
        self.session.query(f"""
            SELECT count(pg_logical_emit_message(true, '', repeat('x', 1000000)))
            FROM generate_series(1, (least({size}, pg_size_bytes(current_setting('min_wal_size')))
                                     - (SELECT sum(size) FROM pg_ls_waldir())) / 1000000)""")

    def template_for(self, tables: str) -> str:
        if tables not in self.templates:
            name = f"template_{len(self.templates)}"
            self.session.query(f"DROP DATABASE IF EXISTS {name}")
            self.session.query(f"CREATE DATABASE {name}")
            self.session.connect(name)
            self.session.query(f"CREATE EXTENSION pg_stride; CREATE SCHEMA work; {tables}")
            self.session.query("VACUUM (FREEZE, ANALYZE)")
            self.session.connect(HOME)
            self.templates[tables] = name
        return self.templates[tables]

    def provide_copy(self, tables: str) -> None:
        """A database with the tables that this SQL makes.  Copying their files is much quicker than making them."""
        self.session.connect(HOME)
        self.session.query(f"DROP DATABASE IF EXISTS {COPY} WITH (FORCE)")
        self.session.query(f"CREATE DATABASE {COPY} TEMPLATE {self.template_for(tables)} STRATEGY file_copy")
        self.session.connect(COPY)
