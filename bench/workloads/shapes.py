"""Jobs of many shapes, small and large, each beside the plain SQL that does the same work."""

from dataclasses import replace

from ..contenders import AMOUNTS, DST, DST_WITH_KEY, PROCESS, chunk_job, job, run_dml
from ..model import Contender, Limit, Versus, Workload
from ..probes import WORKER_MEMORY, with_worker_memory

SMALL_AND_LARGE = (0.001, 0.05)
INSERT = f"INSERT INTO dst {AMOUNTS}"


def shape(name: str, title: str, setup: str, ours: Contender = chunk_job(), query: str = AMOUNTS,
          sql: str = "", reset: str = "TRUNCATE dst", result: str = "TABLE dst") -> Workload:
    """dst must end up with the rows of `query`; the peer inserts them, unless it has `sql` of its own."""
    peer = Contender("plain SQL", sql or f"INSERT INTO dst {query}")
    return Workload(name, title, [Versus(ours, [peer])], query, result, setup, reset, SMALL_AND_LARGE)


def other_source(name: str, title: str, query: str, key: str, before: str = "") -> Workload:
    """Copies a table made from `query`, whose primary key is `key`."""
    return shape(name, title, f"""
        {before}
        CREATE TABLE other AS {query};
        ALTER TABLE other ADD PRIMARY KEY ({key});
        CREATE TABLE dst (LIKE other INCLUDING ALL)""",
                 chunk_job(f"stride.paging_reader('SELECT * FROM other', key => '{key}')", None), "TABLE other")


def big_rows(workload: Workload) -> Workload:
    """Also shows that bytes bound a chunk."""
    (versus,) = workload.rivalries()
    ours = with_worker_memory(versus.ours)
    return replace(workload, comparisons=[replace(versus, ours=ours), Limit(ours, WORKER_MEMORY, 64)])


def other_reader(name: str, title: str, reader: str, setup: str = "") -> Workload:
    return shape(name, title, DST + setup, chunk_job(reader))


def trigger(when: str, body: str) -> str:
    return f"""
        CREATE FUNCTION on_insert() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN NEW; END $$;
        CREATE TRIGGER on_insert {when} INSERT ON dst FOR EACH ROW EXECUTE FUNCTION on_insert();"""


WIDE_COLUMNS = ", ".join(f"qty + {n} AS n{n}, isin || {n} AS t{n}" for n in range(25))
SECURITIES = """
    CREATE TABLE security AS SELECT DISTINCT isin, hashtext(isin) % 7 + 7 AS rate FROM src;
    ALTER TABLE security ADD PRIMARY KEY (isin);"""
PARTITIONED = DST.replace(";", " PARTITION BY RANGE (d);") + "".join(
    f"CREATE TABLE dst_{year} PARTITION OF dst FOR VALUES FROM ('{year}-01-01') TO ('{year + 1}-01-01');"
    for year in range(2020, 2026))
HALF_THERE = "TRUNCATE dst; INSERT INTO dst SELECT id, isin, 0, d FROM src WHERE id % 2 = 0"
UPSERT = "(id) DO UPDATE SET amount = excluded.amount"
MERGE = """
    MERGE INTO dst USING src ON dst.id = src.id
    WHEN MATCHED THEN UPDATE SET amount = qty * price
    WHEN NOT MATCHED THEN INSERT VALUES (src.id, src.isin, qty * price, src.d)"""
TWO_TARGETS = DST + "CREATE TABLE second (LIKE dst);"
BOTH_TARGETS = "TABLE dst UNION ALL TABLE second"
TOTALS = "SELECT min(id) AS id, isin, sum(qty * price) AS amount, max(d) AS d FROM src GROUP BY isin"
NEXT_THOUSAND = f"{INSERT} WHERE id > (SELECT coalesce(max(id), 0) FROM dst) ORDER BY id LIMIT 1000"

SOURCES = [
    big_rows(other_source("wide", "55 columns", f"SELECT *, {WIDE_COLUMNS} FROM src", "id")),
    replace(big_rows(other_source("toast", "TOASTed values of 16 kB",
                                  "SELECT id, substr(noise, (id % 1000)::int + 1, 16000) FROM src, noise", "id", """
        CREATE TABLE noise AS SELECT string_agg(md5(n::text), '') AS noise FROM generate_series(1, 600) AS n;""")),
            sizes=[0.0025]),
    other_source("uuid", "uuid key", "SELECT md5(id::text)::uuid AS key, * FROM src", "key"),
    other_source("composite", "Composite key", "TABLE src", "d, isin, id"),
    other_reader("unindexed", "Key without an index", "stride.paging_reader('TABLE src', key => 'isin, id')"),
    other_reader("cursor", "Cursor reader", "stride.cursor_reader('TABLE src')"),
    other_reader("materialized", "Materialized cursor", "stride.cursor_reader('TABLE src', materialize => true)"),
    other_reader("procedure", "Procedure reader", "stride.procedure_reader('SELECT open_src()')", """
        CREATE FUNCTION open_src() RETURNS refcursor LANGUAGE plpgsql AS $$
        DECLARE c refcursor; BEGIN OPEN c FOR SELECT * FROM src; RETURN c; END $$"""),
    shape("aggregate", "Cursor over an aggregate", DST, chunk_job(f"stride.cursor_reader('{TOTALS}')", None), TOTALS),
]

PROCESSORS = [
    shape("plpgsql", "PL/pgSQL processor", DST + """
        CREATE FUNCTION worth(qty int, price numeric) RETURNS numeric LANGUAGE plpgsql AS $$
        BEGIN RETURN qty * price; END $$""",
          chunk_job(processor=PROCESS.replace("item.qty * item.price", "worth(item.qty, item.price)")),
          "SELECT id, isin, worth(qty, price), d FROM src"),
    shape("join", "Joining processor", DST + SECURITIES,
          chunk_job(processor="SELECT item.id, isin, item.price * rate AS amount, item.d "
                              "FROM security WHERE isin = item.isin"),
          "SELECT id, isin, price * rate, d FROM src JOIN security USING (isin)"),
    shape("filter", "Processor that drops half", DST, chunk_job(processor=f"{PROCESS} WHERE item.qty > 500"),
          f"{AMOUNTS} WHERE qty > 500"),
]

TARGETS = [
    shape("partitioned", "Partitioned target", PARTITIONED),
    shape("indexes", "Four indexes", DST_WITH_KEY + "".join(f"CREATE INDEX ON dst ({key});"
                                                            for key in ("isin", "d", "amount"))),
    shape("foreign-key", "Foreign key",
          DST + SECURITIES + "ALTER TABLE dst ADD FOREIGN KEY (isin) REFERENCES security"),
    shape("before-trigger", "BEFORE trigger", DST + trigger("BEFORE", "NEW.isin := lower(NEW.isin)"),
          query="SELECT id, lower(isin), qty * price, d FROM src", sql=INSERT),
    shape("after-trigger", "AFTER trigger", TWO_TARGETS + trigger("AFTER", "INSERT INTO second VALUES (NEW.*)"),
          query=f"{AMOUNTS}, generate_series(1, 2)", sql=INSERT, reset="TRUNCATE dst, second", result=BOTH_TARGETS),
    shape("upsert", "Upsert", DST_WITH_KEY, chunk_job(writer=f"stride.table_writer('dst', on_conflict => '{UPSERT}')"),
          sql=f"{INSERT} ON CONFLICT {UPSERT}", reset=HALF_THERE),
    shape("merge", "MERGE", DST_WITH_KEY, run_dml(MERGE), sql=MERGE, reset=HALF_THERE),
    shape("sql-writer", "sql_writer", DST, chunk_job(writer="stride.sql_writer('INSERT INTO dst TABLE items')")),
    shape("two-writers", "Composite writer", TWO_TARGETS,
          chunk_job(writer="stride.composite_writer(stride.table_writer('dst'), stride.table_writer('second'))"),
          f"{AMOUNTS}, generate_series(1, 2)", f"{INSERT}; INSERT INTO second {AMOUNTS}", "TRUNCATE dst, second",
          BOTH_TARGETS),
]

FULL_DST = "TRUNCATE dst; INSERT INTO dst SELECT id, isin, 0, d FROM src; ANALYZE dst"
UPDATE_FROM = "UPDATE dst SET amount = qty * price FROM src WHERE src.id = dst.id"
DELETE_EXISTS = "DELETE FROM dst WHERE EXISTS (SELECT FROM src WHERE src.id = dst.id AND qty > 500)"
READ_JOIN = "stride.paging_reader('SELECT id, qty * price AS amount FROM dst JOIN src USING (id)', key => 'id')"
UPDATE_DST = "stride.sql_writer('UPDATE dst SET amount = i.amount FROM items i WHERE dst.id = i.id')"
MOVE = "WITH gone AS (DELETE FROM dst {} RETURNING dst.*) INSERT INTO second TABLE gone"

IN_PLACE = [
    shape("update-from", "UPDATE from another table", DST_WITH_KEY, run_dml(UPDATE_FROM), sql=UPDATE_FROM,
          reset=FULL_DST),
    shape("delete-exists", "DELETE with a subquery", DST_WITH_KEY, run_dml(DELETE_EXISTS),
          "SELECT id, isin, 0::numeric, d FROM src WHERE qty <= 500", DELETE_EXISTS, FULL_DST),
    shape("joining-reader", "Update from a joining reader", DST_WITH_KEY, chunk_job(READ_JOIN, None, UPDATE_DST),
          sql=UPDATE_FROM, reset=FULL_DST),
    shape("archive", "Archive by a chunk step", DST_WITH_KEY + "CREATE TABLE second (LIKE dst)",
          chunk_job("stride.paging_reader('SELECT id FROM dst', key => 'id')", None,
                    f"stride.sql_writer('{MOVE.format('USING items i WHERE dst.id = i.id')}')"),
          "SELECT id, isin, 0::numeric, d FROM src", MOVE.format(""), f"TRUNCATE second; {FULL_DST}", "TABLE second"),
]

CONTROL = [
    shape("listeners", "Chunk listeners", DST + "CREATE TABLE log (at timestamptz)", chunk_job(options="""
        listeners => jsonb_build_object('before_chunk', 'INSERT INTO log VALUES (now())',
                                        'after_chunk', 'INSERT INTO log VALUES (clock_timestamp())')""")),
    shape("group-by", "Chunks of whole groups", DST + "CREATE TABLE other AS SELECT id / 10 AS basket, * FROM src;"
                                                      "ALTER TABLE other ADD PRIMARY KEY (basket, id)",
          chunk_job("stride.paging_reader('TABLE other', key => 'basket, id')", options="group_by => 'basket'")),
    shape("repeat", "Repeating tasklet", DST_WITH_KEY,
          job(f"ARRAY[stride.tasklet('step', '{NEXT_THOUSAND}', repeat => true)]"),
          sql=f"DO $$ BEGIN LOOP {NEXT_THOUSAND}; EXIT WHEN NOT FOUND; COMMIT; END LOOP; END $$"),
    replace(shape("steps", "100 steps", "CREATE TABLE dst (n int)", job("""(
                SELECT array_agg(stride.tasklet('step' || n, format('INSERT INTO dst VALUES (%s)', n)))
                FROM generate_series(1, 100) AS n)"""), "SELECT generate_series(1, 100)",
                  "DO $$ BEGIN FOR n IN 1 .. 100 LOOP INSERT INTO dst VALUES (n); COMMIT; END LOOP; END $$"),
            sizes=[0]),
]

WORKLOADS = SOURCES + PROCESSORS + TARGETS + IN_PLACE + CONTROL
