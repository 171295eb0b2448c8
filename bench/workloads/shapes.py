"""Jobs of other shapes, each beside the plain SQL that does the same work."""

from ..contenders import AMOUNTS, DST, DST_WITH_KEY, PROCESS, chunk_job, run_dml
from ..model import Contender, Versus, Workload


def shape(name: str, title: str, setup: str, ours: Contender = chunk_job(), query: str = AMOUNTS,
          sql: str = "", reset: str = "TRUNCATE dst", result: str = "TABLE dst") -> Workload:
    """dst must end up with the rows of `query`; the peer inserts them, unless it has `sql` of its own."""
    peer = Contender("plain SQL", sql or f"INSERT INTO dst {query}")
    return Workload(name, title, [Versus(ours, [peer], 0.8)], query, result, setup, reset, sizes=[0.5])


SECURITIES = """
    CREATE TABLE security AS SELECT DISTINCT isin, hashtext(isin) % 7 + 7 AS rate FROM src;
    ALTER TABLE security ADD PRIMARY KEY (isin);"""
PARTITIONED = DST.replace(";", " PARTITION BY RANGE (d);") + "".join(
    f"CREATE TABLE dst_{year} PARTITION OF dst FOR VALUES FROM ('{year}-01-01') TO ('{year + 1}-01-01');"
    for year in range(2020, 2026))
TOTALS = "SELECT min(id) AS id, isin, sum(qty * price) AS amount, max(d) AS d FROM src GROUP BY isin"
UPSERT = "(id) DO UPDATE SET amount = excluded.amount"

HALF_DST = "TRUNCATE dst; INSERT INTO dst SELECT id, isin, 0, d FROM src WHERE id % 2 = 0"
FULL_DST = "TRUNCATE dst; INSERT INTO dst SELECT id, isin, 0, d FROM src; ANALYZE dst"
UPDATE_FROM = "UPDATE dst SET amount = qty * price FROM src WHERE src.id = dst.id"
DUPLICATES = """
    DELETE FROM dst WHERE id IN (
        SELECT id FROM (SELECT id, row_number() OVER (PARTITION BY isin ORDER BY id) FROM dst) AS numbered
        WHERE row_number > 1)"""
MOVE = "WITH gone AS (DELETE FROM dst {} RETURNING dst.*) INSERT INTO second TABLE gone"

WORKLOADS = [
    shape("cursor", "Cursor reader", DST, chunk_job("stride.cursor_reader('TABLE src')")),
    shape("aggregate", "INSERT of an aggregate", DST, run_dml(f"INSERT INTO dst {TOTALS}"), TOTALS),
    shape("plpgsql", "PL/pgSQL processor", DST + """
        CREATE FUNCTION worth(qty int, price numeric) RETURNS numeric LANGUAGE plpgsql AS $$
        BEGIN RETURN qty * price; END $$""",
          chunk_job(processor=PROCESS.replace("item.qty * item.price", "worth(item.qty, item.price)")),
          "SELECT id, isin, worth(qty, price), d FROM src"),
    shape("join", "Joining processor", DST + SECURITIES,
          chunk_job(processor="SELECT item.id, isin, item.price * rate AS amount, item.d "
                              "FROM security WHERE isin = item.isin"),
          "SELECT id, isin, price * rate, d FROM src JOIN security USING (isin)"),
    shape("partitioned", "Partitioned target", PARTITIONED),
    shape("upsert", "Upsert", DST_WITH_KEY, chunk_job(writer=f"stride.table_writer('dst', on_conflict => '{UPSERT}')"),
          sql=f"INSERT INTO dst {AMOUNTS} ON CONFLICT {UPSERT}", reset=HALF_DST),
    shape("update-from", "UPDATE from another table", DST_WITH_KEY, run_dml(UPDATE_FROM), sql=UPDATE_FROM,
          reset=FULL_DST),
    shape("duplicates", "DELETE of duplicates", DST_WITH_KEY, run_dml(DUPLICATES),
          "SELECT DISTINCT ON (isin) id, isin, 0::numeric, d FROM src ORDER BY isin, id", DUPLICATES, FULL_DST),
    shape("archive", "Archive by a chunk step", DST_WITH_KEY + "CREATE TABLE second (LIKE dst)",
          chunk_job("stride.paging_reader('SELECT id FROM dst', key => 'id')", None,
                    f"stride.sql_writer('{MOVE.format('USING items i WHERE dst.id = i.id')}')"),
          "SELECT id, isin, 0::numeric, d FROM src", MOVE.format(""), f"TRUNCATE second; {FULL_DST}", "TABLE second"),
]
