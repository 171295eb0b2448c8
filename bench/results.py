"""Measurements on disk, so that several partial runs make one report."""

import json
import os
import re
from pathlib import Path
from typing import TypedDict

from .model import Measures
from .session import Session

RESULTS_FILE = Path(__file__).with_name("results.json")

Runs = dict[str, list[Measures]]  # by contender


class Size(TypedDict):
    rows: int
    runs: Runs


class Result(TypedDict):
    """A workload's runs.  They are replaced together, so a ratio never mixes two clusters."""

    command: str
    machine: str
    sizes: list[Size]


Results = dict[str, Result]  # by workload


def load() -> Results:
    results: Results = json.loads(RESULTS_FILE.read_text()) if RESULTS_FILE.exists() else {}
    return results


def save(name: str, result: Result) -> None:
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in sorted((load() | {name: result}).items())]
    RESULTS_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def describe_machine(session: Session) -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [os.uname().machine]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    version = session.value("SHOW server_version").split()[0]
    return f"{models[0]}, {len(os.sched_getaffinity(0))} cores, {memory:.0f} GB, PostgreSQL {version}"
