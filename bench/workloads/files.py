"""Files in and out."""

import subprocess
import time

from ..contenders import READ_SRC, SKIP_ALL, chunk_job, is_bad
from ..model import Capped, Contender, Measures, Versus, Workload
from ..session import Session

COLUMNS = "id bigint, isin text, qty int, price numeric(12,2), d date"
DST = f"CREATE TABLE dst ({COLUMNS});"
CSV = "(FORMAT csv, HEADER)"
COPY_FROM = f"COPY dst FROM '@FILES@/in.csv' {CSV}"

# One column of whole lines: neither character occurs in the data.
LINES = r"(FORMAT csv, QUOTE e'\x01', DELIMITER e'\x02')"


def csv_file(query: str = "TABLE src") -> str:
    return f"COPY ({query}) TO '@FILES@/in.csv' {CSV};"


def load(reader: str, workers: int = 1, options: str = "") -> Contender:
    return chunk_job(reader, processor=None, workers=workers, options=options)


def export(writer: str) -> Contender:
    return chunk_job(READ_SRC, processor=None, writer=writer)


def load_lines(name: str, title: str, line: str, reader: str, parse: str) -> Workload:
    """For a format that COPY lacks: it loads whole lines, and a statement parses them."""
    peer = Contender("COPY and one statement", f"""
        CREATE TEMPORARY TABLE lines (line text) ON COMMIT DROP;
        COPY lines FROM '@FILES@/in.txt' {LINES};
        INSERT INTO dst {parse}""")
    return Workload(name, title, [Versus(load(reader), [peer])], "TABLE src", sizes=[0.1],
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


READ_CSV = f"stride.csv_reader('@FILES@/in.csv', columns => '{COLUMNS}')"
WRITE_CSV = export("stride.csv_writer('@FILES@/out.csv')")
SKIPPING = load(READ_CSV, options=SKIP_ALL)

WORKLOADS = [
    Workload("csv-in", "CSV in", setup=DST + csv_file(), expected="TABLE src", sizes=[0.5], comparisons=[
        Versus(load(READ_CSV), [Contender("COPY", COPY_FROM)], 0.9),
        Versus(load(READ_CSV, 2), [Contender("COPY", COPY_FROM)], 1.6)]),

    Workload("csv-out", "CSV out", setup=csv_file(), reset="", sizes=[0.5],
             expected="SELECT pg_read_file('@FILES@/in.csv')", result="SELECT pg_read_file('@FILES@/out.csv')",
             comparisons=[Versus(WRITE_CSV, [Contender("COPY", f"COPY src TO '@FILES@/out.csv' {CSV}")], 0.9)]),

    Workload("csv-dirty", "CSV in, 0.1% bad rows", sizes=[0.1], expected=f"SELECT * FROM src WHERE NOT {is_bad(0.1)}",
             setup=DST + csv_file(
                 f"SELECT id, isin, CASE WHEN {is_bad(0.1)} THEN 'many' ELSE qty::text END AS qty, price, d FROM src"),
             comparisons=[Versus(SKIPPING, [pgloader(8_000)], 20)]),

    load_lines("jsonl-in", "JSON lines in", "row_to_json(src)",
               f"stride.jsonl_reader('@FILES@/in.txt', columns => '{COLUMNS}')",
               "SELECT r.* FROM lines, json_populate_record(NULL::dst, line::json) AS r"),

    load_lines("fixed-in", "Fixed width in", "format('%10s%12s%5s%10s%10s', id, isin, qty, price, d)",
               f"stride.fixed_width_reader('@FILES@/in.txt', columns => '{COLUMNS}', widths => '{{10,12,5,10,10}}')",
               "SELECT substr(line, 1, 10)::bigint, substr(line, 11, 12), substr(line, 23, 5)::int, "
               "substr(line, 28, 10)::numeric, substr(line, 38, 10)::date FROM lines"),

    Workload("jsonl-out", "JSON lines out", reset="", sizes=[0.1], expected="SELECT to_jsonb(src) FROM src",
             result=r"SELECT string_to_table(rtrim(pg_read_file('@FILES@/out.jsonl'), e'\n'), e'\n')::jsonb",
             comparisons=[Versus(export("stride.jsonl_writer('@FILES@/out.jsonl')"), [
                 Contender("COPY", f"COPY (SELECT row_to_json(src) FROM src) TO '@FILES@/out.jsonl' {LINES}")])]),
]
