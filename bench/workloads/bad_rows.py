"""Copies in which some rows break a constraint.  Every contender must store the rest and list those."""

from dataclasses import replace

from ..contenders import AMOUNTS, DST_WITH_KEY, LIST_SKIPPED, REJECTED, SKIP_ALL, WRITE_DST, chunk_job, floor, is_bad
from ..model import Comparison, Contender, Versus, Workload
from ..probes import TABLE_SIZE, with_table_size

READ_DIRTY = "stride.paging_reader('SELECT id, isin, qty, price, d FROM dirty', key => 'id')"
INSERT = "INSERT INTO dst SELECT id, isin, qty * price, d FROM dirty"

CHECK = "ALTER TABLE dst ADD CHECK (amount > 0)"
FOREIGN_KEY = """
    CREATE TABLE calendar AS SELECT DISTINCT d FROM src;
    ALTER TABLE calendar ADD PRIMARY KEY (d);
    ALTER TABLE dst ADD FOREIGN KEY (d) REFERENCES calendar"""

SAVEPOINTS = Contender("savepoint per row", """
    DO $$
    DECLARE r dirty; done bigint := 0;
    BEGIN
        LOOP
            FOR r IN SELECT * FROM dirty WHERE id > done ORDER BY id LIMIT 1000 LOOP
                BEGIN
                    INSERT INTO dst VALUES (r.id, r.isin, r.qty * r.price, r.d);
                EXCEPTION WHEN integrity_constraint_violation THEN
                    INSERT INTO rejected VALUES (r.id, SQLERRM);
                END;
            END LOOP;
            EXIT WHEN NOT FOUND;
            done := r.id;
            COMMIT;
        END LOOP;
    END $$""")

BISECT = f"""
    CREATE FUNCTION bisect(low bigint, high bigint) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        {INSERT} WHERE id BETWEEN low AND high;
    EXCEPTION WHEN integrity_constraint_violation THEN
        IF low = high THEN
            INSERT INTO rejected VALUES (low, SQLERRM);
        ELSE
            PERFORM bisect(low, (low + high) / 2), bisect((low + high) / 2 + 1, high);
        END IF;
    END $$;"""

CLEAN_LOAD = Contender("a clean load", f"{INSERT} WHERE NOT bad",
                       after="INSERT INTO rejected SELECT id FROM dirty WHERE bad")
FLOOR = floor("SELECT count(qty * price) FROM dirty", "pg_total_relation_size('dirty')")


def bisection(rows_at_once: int) -> Contender:
    return Contender(f"bisection of {rows_at_once}", f"""
        DO $$
        BEGIN
            FOR low IN 1 .. (SELECT max(id) FROM dirty) BY {rows_at_once} LOOP
                PERFORM bisect(low, low + {rows_at_once} - 1);
                IF low % 1024 = 1 THEN COMMIT; END IF;
            END LOOP;
        END $$""", before="SET plan_cache_mode = force_generic_plan")


# By percentage of bad rows: the size, and the peers.  Bisection starts from the batch that suits it best.
RATES = {
    0.1: (0.1, [SAVEPOINTS, bisection(64)]),
    10: (0.05, [SAVEPOINTS, bisection(4)]),
    100: (0.025, [SAVEPOINTS]),
}


def dirty_copy(name: str, title: str, percent: float, target: float | None, constraint: str = CHECK,
               writer: str = WRITE_DST, preload: str = "", compare_size: bool = False) -> Workload:
    size, peers = RATES[percent]
    ours = with_table_size(replace(chunk_job(READ_DIRTY, writer=writer, options=SKIP_ALL), after=LIST_SKIPPED))
    comparisons: list[Comparison] = [Versus(ours, [with_table_size(peer) for peer in peers], target),
                                     Versus(ours, [FLOOR])]
    if compare_size:
        comparisons.append(Versus(ours, [with_table_size(CLEAN_LOAD)], 1 / 1.05, TABLE_SIZE))
    return Workload(
        f"{name}-{percent:g}", f"{percent:g}% bad rows, {title}", comparisons, sizes=[size],
        setup=f"""
            CREATE TABLE dirty AS
                SELECT id, isin, CASE WHEN bad THEN -qty ELSE qty END AS qty, price,
                       CASE WHEN bad THEN d - 9999 ELSE d END AS d, bad
                FROM src, LATERAL (SELECT {is_bad(percent)}) AS verdict (bad);
            ALTER TABLE dirty ADD PRIMARY KEY (id);
            {DST_WITH_KEY} {REJECTED} {BISECT} {constraint}""",
        reset=f"TRUNCATE dst, rejected; {preload}",
        expected="SELECT id, isin, qty * price, d, false FROM dirty WHERE NOT bad "
                 "UNION ALL SELECT id, NULL, NULL, NULL, true FROM dirty WHERE bad",
        result="SELECT *, false FROM dst WHERE isin IS NOT NULL "
               "UNION ALL SELECT id, NULL, NULL, NULL, true FROM rejected")


WORKLOADS = [
    Workload("skip-unused", "Clean rows, skip switched on", setup=DST_WITH_KEY + CHECK, expected=AMOUNTS, sizes=[0.1],
             comparisons=[Versus(chunk_job(options=SKIP_ALL), [chunk_job(name="skip switched off")])]),
    *(workload for percent in (0.1, 10) for workload in (
        dirty_copy("check", "CHECK", percent, 3, compare_size=True),
        dirty_copy("unique", "unique key", percent, 1.5, "", preload="INSERT INTO dst SELECT id FROM dirty WHERE bad"),
        dirty_copy("foreign", "foreign key", percent, 1.5, FOREIGN_KEY),
        dirty_copy("sql-writer", "sql_writer", percent, 1.5,
                   writer="stride.sql_writer('INSERT INTO dst SELECT * FROM items')"))),
    dirty_copy("check", "CHECK", 100, None),
]
