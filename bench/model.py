"""What a workload is declared with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf

from .session import Session

# One run's figures, by unit.  "s" is always there; for every unit, less is better.
Measures = dict[str, float]

WAL = "MB of WAL"
SIZE = "MB afterwards"
GROWTH = "% growth"

# SQL, or a function for what SQL cannot do.
Action = str | Callable[[Session], Measures]


def perform(session: Session, action: Action) -> Measures:
    if callable(action):
        return action(session)
    return {"s": session.seconds_for(action)} if action else {}


class Capped(Exception):
    """A peer was still running at the time cap."""


class WrongResult(Exception):
    pass


@dataclass(frozen=True)
class Contender:
    """One way to do a workload.  Only `run` is timed."""

    name: str
    run: Action
    before: str = ""
    after: str = ""
    ours: bool = False
    rehearsal: Action = ""  # done once for each size, on tables that are then reset
    most_rows: float = inf
    needs: str = ""  # an extension without which it is left out


@dataclass(frozen=True)
class Versus:
    """The best of the peers, divided by ours."""

    ours: Contender
    peers: Sequence[Contender]
    target: float | None = None
    unit: str = "s"


@dataclass(frozen=True)
class Flat:
    """Rows a second at the workload's largest size, divided by the same at its smallest."""

    ours: Contender
    target: float


@dataclass(frozen=True)
class Limit:
    """A figure that must not exceed a bound."""

    ours: Contender
    unit: str
    bound: float


Comparison = Versus | Flat | Limit


@dataclass(frozen=True)
class Workload:
    """
    A piece of work, and the comparisons to make of it.

    With `tables`, which gives the SQL that makes them, each run has a fresh copy of those tables and the server has
    its default memory settings.  Otherwise the work is on the table src, with ample memory, and `setup` runs once for
    each size in an empty schema.  `reset` runs before every run.  After every run the rows of `result` must be those
    that `expected` returned before the first.
    """

    name: str
    title: str
    comparisons: Sequence[Comparison]
    expected: str
    result: str = "TABLE dst"
    setup: Action = ""
    reset: Action = "TRUNCATE dst"
    sizes: Sequence[float] = (1,)  # multiples of --rows; 0 for work that has no input
    changes_source: bool = False
    repetitions: int | None = None  # in place of --repetitions
    tables: Callable[[int], str] | None = None
    grows: str = ""  # the table whose growth is measured

    def rivalries(self) -> list[Versus]:
        return [comparison for comparison in self.comparisons if isinstance(comparison, Versus)]

    def contenders(self, rows: int) -> list[Contender]:
        ours = [comparison.ours for comparison in self.comparisons]
        peers = [peer for versus in self.rivalries() for peer in versus.peers]
        return [each for each in dict.fromkeys(ours + peers) if rows <= each.most_rows]
