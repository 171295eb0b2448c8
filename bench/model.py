"""What a workload is declared with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .session import Session

# One run's figures, by unit.  "s" is always there; for every unit, less is better.
Measures = dict[str, float]

# SQL, or a function for what SQL cannot do.
Action = str | Callable[[Session], Measures]


def perform(session: Session, action: Action) -> Measures:
    if callable(action):
        return action(session)
    return {"s": session.seconds_for(action)} if action else {}


class Capped(Exception):
    """A peer was still running at the time cap."""


@dataclass(frozen=True)
class Contender:
    """One way to do a workload.  Only `run` is timed."""

    name: str
    run: Action
    before: str = ""
    after: str = ""
    ours: bool = False
    is_floor: bool = False  # moves the same bytes without doing the work, so has no result to verify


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
    """A figure that must stay below a bound."""

    ours: Contender
    unit: str
    bound: float


Comparison = Versus | Flat | Limit


@dataclass(frozen=True)
class Workload:
    """
    A piece of work on the table src, and the comparisons to make of it.

    `setup` runs once for each size, in an empty schema, and `reset` before every run.  After every run the rows of
    `result` must be those that `expected` returned before the first.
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

    def rivalries(self) -> list[Versus]:
        return [comparison for comparison in self.comparisons if isinstance(comparison, Versus)]

    def contenders(self) -> list[Contender]:
        ours = [comparison.ours for comparison in self.comparisons]
        peers = [peer for versus in self.rivalries() for peer in versus.peers]
        return list(dict.fromkeys(ours + peers))
