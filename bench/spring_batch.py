"""The Spring Batch program in spring/, as a contender."""

import select
import subprocess
from functools import cache
from pathlib import Path

from .contenders import DST
from .model import Capped, Contender, Measures
from .session import Session
from .source import trades

PROJECT = Path(__file__).with_name("spring")
CHUNK_SIZE = 10_000
WARM_UP_ROWS = 100_000


class Spring:
    """A JVM that runs one job for each line that it is sent, and answers with one line."""

    def __init__(self, session: Session) -> None:
        subprocess.run(["mvn", "--batch-mode", "--quiet", "compile", "dependency:build-classpath"],
                       cwd=PROJECT, check=True)
        classpath = f"{PROJECT}/target/classes:{(PROJECT / 'target/classpath').read_text()}"
        server = session.connection.info
        session.query("DROP SCHEMA IF EXISTS spring CASCADE; CREATE SCHEMA spring")
        self.process = session.clients.enter_context(subprocess.Popen(
            ["java", "-XX:+UseParallelGC", "-Xms2g", "-Xmx2g", "-classpath", classpath, "peer.Peer",
             f"{server.host}/.s.PGSQL.{server.port}", server.dbname, server.user],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))

    def run(self, cap: float | None = None, **arguments: object) -> dict[str, str]:
        assert self.process.stdin and self.process.stdout
        print(*(f"{key}={value}" for key, value in arguments.items()), file=self.process.stdin, flush=True)
        if not select.select([self.process.stdout], [], [], cap)[0]:
            self.process.kill()
            raise Capped
        answer = self.process.stdout.readline()
        if not answer:
            raise subprocess.CalledProcessError(self.process.wait(), "Spring Batch")
        return dict(field.split("=") for field in answer.split())


@cache
def warm_spring(session: Session) -> Spring:
    """A JVM that has compiled every timed path, on tables of its own."""
    spring = Spring(session)
    session.query(f"""
        SET LOCAL search_path = spring;
        CREATE TABLE src AS {trades(WARM_UP_ROWS)};
        ALTER TABLE src ADD PRIMARY KEY (id);
        ANALYZE src;
        {DST}""")
    for job, reader, threads in (("copy", "paging", 1), ("copy", "cursor", 1), ("update", "paging", 2)) * 2:
        spring.run(job=job, reader=reader, threads=threads, chunk=CHUNK_SIZE, source="spring.src", target="spring.dst")
    return spring


def warm_up(session: Session) -> Measures:
    warm_spring(session)
    return {}


def spring_batch(job: str, threads: int, reader: str = "paging") -> Contender:
    def run(session: Session) -> Measures:
        try:
            answer = warm_spring(session).run(session.time_cap(), job=job, reader=reader, threads=threads,
                                              chunk=CHUNK_SIZE, source="public.src", target="work.dst")
        except (Capped, subprocess.CalledProcessError):
            warm_spring.cache_clear()
            raise
        return {"s": float(answer["seconds"])}

    return Contender(f"Spring Batch, {reader}, {threads} thread{'s' if threads > 1 else ''}", run, rehearsal=warm_up)
