"""The workloads, by group."""

from . import bad_rows, copy, dml, files, launch, live, scale, shapes

GROUPS = {
    "copy": copy.WORKLOADS,
    "dml": dml.WORKLOADS,
    "bad-rows": bad_rows.WORKLOADS,
    "files": files.WORKLOADS,
    "shapes": shapes.WORKLOADS,
    "live": live.WORKLOADS,
    "scale": scale.WORKLOADS,
    "launch": launch.WORKLOADS,  # last, for the history that it leaves
}
