"""Files in and out."""

import subprocess
import time
from dataclasses import replace

from ..contenders import READ_SRC, SKIP_ALL, chunk_job, is_bad, workers_name
from ..model import Capped, Contender, Flat, Limit, Measures, Versus, Workload
from ..probes import WORKER_MEMORY, with_worker_memory
from ..session import Session

COLUMNS = "id bigint, isin text, qty int, price numeric(12,2), d date"
DST = f"CREATE TABLE dst ({COLUMNS});"
CSV = "(FORMAT csv, HEADER)"
COPY_FROM = f"COPY dst FROM '@FILES@/in.csv' {CSV}"

# One column of whole lines: neither character occurs in the data.
LINES = r"(FORMAT csv, QUOTE e'\x01', DELIMITER e'\x02')"


def csv_file(query: str = "TABLE src") -> str:
    return f"COPY ({query}) TO '@FILES@/in.csv' {CSV};"


def run_load(name: str, workers: int = 1, options: str = "") -> Contender:
    arguments = ", ".join(filter(None, [f"'dst', '@FILES@/{name}', workers => {workers}", options]))
    return Contender(f"run_load, {workers_name(workers)}", f"CALL stride.run_load({arguments})", ours=True)


def export(writer: str) -> Contender:
    return chunk_job(READ_SRC, processor=None, writer=writer)


def load_lines(name: str, title: str, line: str, ours: Contender, parse: str) -> Workload:
    """For a format that COPY lacks: it loads whole lines, and a statement parses them."""
    peer = Contender("COPY and one statement", f"""
        CREATE TEMPORARY TABLE lines (line text) ON COMMIT DROP;
        COPY lines FROM '@FILES@/in.txt' {LINES};
        INSERT INTO dst {parse}""")
    return Workload(name, title, [Versus(ours, [peer])], "TABLE src", sizes=[0.1],
                    setup=f"{DST} COPY (SELECT {line} FROM src) TO '@FILES@/in.txt' {LINES}")


def pgloader(batch_rows: int) -> Contender:
    def run(session: Session) -> Measures:
        server = session.connection.info
        (session.files / "in.load").write_text(f"""
            LOAD CSV FROM 'in.csv'
            INTO postgresql://{server.user}@unix:{server.host}:{server.port}/{server.dbname} TARGET TABLE work.dst
            WITH skip header = 1, fields terminated by ',', batch rows = {batch_rows}
            SET synchronous_commit TO 'off';""")
        cap, start = session.time_cap(), time.perf_counter()
        try:
            subprocess.run(["pgloader", "--quiet", "--root-dir", session.files / "pgloader", session.files / "in.load"],
                           check=True, capture_output=True, timeout=cap)
        except subprocess.TimeoutExpired as timeout:
            raise Capped from timeout
        return {"s": time.perf_counter() - start}

    return Contender(f"pgloader, batches of {batch_rows:,}", run)


WRITE_CSV = export("stride.csv_writer('@FILES@/out.csv')")
COPY = Contender("COPY", COPY_FROM)
COPY_FROM_ZCAT = Contender("COPY from zcat", f"COPY dst FROM PROGRAM 'zcat @FILES@/in.csv.gz' {CSV}")
GZIP_FILE = f"COPY src TO PROGRAM 'gzip > @FILES@/in.csv.gz' {CSV};"
WATCHED = with_worker_memory(run_load("in.csv"))
WATCHED_GZIP = with_worker_memory(replace(run_load("in.csv.gz"), name="run_load, gzip"))
FIXED_WIDTH = f"stride.fixed_width_reader('@FILES@/in.txt', columns => '{COLUMNS}', widths => '{{10,12,5,10,10}}')"

WORKLOADS = [
    Workload("csv-in", "CSV in", setup=DST + csv_file(), expected="TABLE src", sizes=[0.5], comparisons=[
        Versus(run_load("in.csv"), [COPY], 1.5), Versus(run_load("in.csv", 2), [COPY], 2.5)]),

    Workload("csv-gzip-in", "CSV in, gzip", setup=DST + GZIP_FILE, expected="TABLE src", sizes=[0.5],
             comparisons=[Versus(run_load("in.csv.gz"), [COPY_FROM_ZCAT], 1.5)]),

    Workload("scale-load", "CSV in through run_load", setup=DST + csv_file() + GZIP_FILE, expected="TABLE src",
             sizes=[0.2, 2], comparisons=[Flat(WATCHED, 0.85), Limit(WATCHED, WORKER_MEMORY, 64),
                                          Flat(WATCHED_GZIP, 0.85), Limit(WATCHED_GZIP, WORKER_MEMORY, 64)]),

    Workload("csv-out", "CSV out", setup=csv_file(), reset="", sizes=[0.5],
             expected="SELECT pg_read_file('@FILES@/in.csv')", result="SELECT pg_read_file('@FILES@/out.csv')",
             comparisons=[Versus(WRITE_CSV, [Contender("COPY", f"COPY src TO '@FILES@/out.csv' {CSV}")], 1.3)]),

    Workload("csv-dirty", "CSV in, 0.1% bad rows", sizes=[0.1], expected=f"SELECT * FROM src WHERE NOT {is_bad(0.1)}",
             setup=DST + csv_file(
                 f"SELECT id, isin, CASE WHEN {is_bad(0.1)} THEN 'many' ELSE qty::text END AS qty, price, d FROM src"),
             comparisons=[Versus(run_load("in.csv", options=SKIP_ALL), [pgloader(8_000)], 30)]),

    load_lines("jsonl-in", "JSON lines in", "row_to_json(src)", run_load("in.txt", options="format => 'jsonl'"),
               "SELECT r.* FROM lines, json_populate_record(NULL::dst, line::json) AS r"),

    load_lines("fixed-in", "Fixed width in", "format('%10s%12s%5s%10s%10s', id, isin, qty, price, d)",
               chunk_job(FIXED_WIDTH, processor=None),
               "SELECT substr(line, 1, 10)::bigint, substr(line, 11, 12), substr(line, 23, 5)::int, "
               "substr(line, 28, 10)::numeric, substr(line, 38, 10)::date FROM lines"),

    Workload("jsonl-out", "JSON lines out", reset="", sizes=[0.1], expected="SELECT to_jsonb(src) FROM src",
             result=r"SELECT string_to_table(rtrim(pg_read_file('@FILES@/out.jsonl'), e'\n'), e'\n')::jsonb",
             comparisons=[Versus(export("stride.jsonl_writer('@FILES@/out.jsonl')"), [
                 Contender("COPY", f"COPY (SELECT row_to_json(src) FROM src) TO '@FILES@/out.jsonl' {LINES}")])]),
]
