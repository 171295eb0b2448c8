"""The workloads, by group.  Those on the table orders come first, since the server restarts after them."""

from . import backfill, bad_rows, copy, dml, files, launch, neighbour, recipes, recurring, scale, shapes, tables

GROUPS = {
    "backfill": backfill.WORKLOADS,
    "neighbour": neighbour.WORKLOADS,
    "recipes": recipes.WORKLOADS,
    "dml": dml.WORKLOADS,
    "tables": tables.WORKLOADS,
    "scale": scale.WORKLOADS,
    "copy": copy.WORKLOADS,
    "bad-rows": bad_rows.WORKLOADS,
    "files": files.WORKLOADS,
    "shapes": shapes.WORKLOADS,
    "recurring": recurring.WORKLOADS,
    "launch": launch.WORKLOADS,  # last, for the history that it leaves
}
