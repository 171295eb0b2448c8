"""Big statements, and the same update as a chunk step."""

from ..contenders import AMOUNTS, DST, chunk_job, floor, keyset_loop, run_dml, statement, two_halves
from ..model import Comparison, Versus, Workload
from ..spring_batch import spring_batch

UPDATE = "UPDATE src SET qty = qty + 1"
UPDATED = "SELECT id, isin, qty + 1, price, d FROM src"
DELETE = "DELETE FROM src WHERE qty > 100"
INSERT = f"INSERT INTO dst {AMOUNTS}"

CHUNK_UPDATE = {workers: chunk_job("stride.paging_reader('SELECT id, qty FROM src', key => 'id')",
                                   "SELECT item.id, item.qty + 1 AS qty",
                                   "stride.sql_writer('UPDATE src SET qty = i.qty FROM items i WHERE src.id = i.id')",
                                   workers) for workers in (1, 2)}

UPDATE_FLOOR = floor("SELECT count(qty + 1) FROM src", "pg_total_relation_size('src')")
DELETE_FLOOR = floor("SELECT count(*) FROM src WHERE qty > 100", "pg_relation_size('src')")
INSERT_FLOOR = floor("SELECT count(qty * price) FROM src", "pg_relation_size('src')")


def against_statement(sql: str, one_worker: float | None = None, two_workers: float | None = None) -> list[Comparison]:
    return [Versus(run_dml(sql), [statement(sql)], one_worker),
            Versus(run_dml(sql, 2), [statement(sql)], two_workers),
            Versus(run_dml(sql, 2), [two_halves(sql)])]


def in_place(name: str, title: str, size: float, expected: str, comparisons: list[Comparison]) -> Workload:
    return Workload(name, title, comparisons, expected, result="TABLE src", reset="", sizes=[size], changes_source=True)


WORKLOADS = [
    in_place("dml-update", "Update every row", 0.5, UPDATED, [
        *against_statement(UPDATE, 1, 1.8),
        Versus(run_dml(UPDATE), [keyset_loop(UPDATE, 10_000)]),
        Versus(run_dml(UPDATE), [UPDATE_FLOOR])]),

    in_place("dml-delete", "Delete 90% of rows", 0.5, "SELECT * FROM src WHERE qty <= 100",
             [*against_statement(DELETE, 1, 1.8), Versus(run_dml(DELETE), [DELETE_FLOOR])]),

    Workload("dml-insert", "INSERT … SELECT", [*against_statement(INSERT), Versus(run_dml(INSERT), [INSERT_FLOOR])],
             AMOUNTS, setup=DST, sizes=[0.5]),

    in_place("chunk-update", "Update through a chunk step", 0.2, UPDATED, [
        *(Versus(ours, [spring_batch("update", workers)], 3) for workers, ours in CHUNK_UPDATE.items()),
        Versus(CHUNK_UPDATE[1], [statement(UPDATE)]),
        Versus(CHUNK_UPDATE[1], [UPDATE_FLOOR])]),
]
