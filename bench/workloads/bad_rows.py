"""Copies in which some rows break a constraint.  Every contender must store the rest and list those."""

from dataclasses import replace

from ..contenders import DST_WITH_KEY, LIST_SKIPPED, REJECTED, SKIP_ALL, chunk_job, is_bad
from ..model import Contender, Versus, Workload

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

SKIPPING = replace(chunk_job(READ_DIRTY, options=SKIP_ALL), after=LIST_SKIPPED)
CLEAN_RUN = replace(chunk_job(READ_DIRTY.replace("dirty", "clean"), name="a clean run"),
                    after="INSERT INTO rejected SELECT id FROM dirty WHERE bad")


def bisection(rows_at_once: int) -> Contender:
    return Contender(f"bisection of {rows_at_once}", f"""
        DO $$
        BEGIN
            FOR low IN 1 .. (SELECT max(id) FROM dirty) BY {rows_at_once} LOOP
                PERFORM bisect(low, low + {rows_at_once} - 1);
                IF low % 1024 = 1 THEN COMMIT; END IF;
            END LOOP;
        END $$""", before="SET plan_cache_mode = force_generic_plan")


def dirty_copy(name: str, title: str, percent: float, size: float, comparisons: list[Versus], constraint: str = CHECK,
               preload: str = "") -> Workload:
    return Workload(
        f"{name}-{percent:g}", f"{percent:g}% bad rows, {title}", comparisons, sizes=[size],
        setup=f"""
            CREATE TABLE dirty AS
                SELECT id, isin, CASE WHEN bad THEN -qty ELSE qty END AS qty, price,
                       CASE WHEN bad THEN d - 9999 ELSE d END AS d, bad
                FROM src, LATERAL (SELECT {is_bad(percent)}) AS verdict (bad);
            ALTER TABLE dirty ADD PRIMARY KEY (id);
            CREATE TABLE clean AS SELECT * FROM dirty WHERE NOT bad;
            ALTER TABLE clean ADD PRIMARY KEY (id);
            {DST_WITH_KEY} {REJECTED} {BISECT} {constraint}""",
        reset=f"TRUNCATE dst, rejected; {preload}",
        expected="SELECT id, isin, qty * price, d, false FROM dirty WHERE NOT bad "
                 "UNION ALL SELECT id, NULL, NULL, NULL, true FROM dirty WHERE bad",
        result="SELECT *, false FROM dst WHERE isin IS NOT NULL "
               "UNION ALL SELECT id, NULL, NULL, NULL, true FROM rejected")


# Bisection starts from the batch that suits this rate best.
ONE_IN_TEN = [Versus(SKIPPING, [SAVEPOINTS, bisection(4)], 4)]

WORKLOADS = [
    dirty_copy("check", "CHECK", 10, 0.05, ONE_IN_TEN),
    dirty_copy("unique", "unique key", 10, 0.05, ONE_IN_TEN, "", "INSERT INTO dst SELECT id FROM dirty WHERE bad"),
    dirty_copy("foreign", "foreign key", 10, 0.05, ONE_IN_TEN, FOREIGN_KEY),
    dirty_copy("check", "CHECK", 0.1, 0.5, [Versus(SKIPPING, [CLEAN_RUN], 0.9)]),
]
