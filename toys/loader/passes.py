"""Keeping the cursor between passes over a loader, and moving it during one."""

import sys
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from toys.core.cursor import WHOLE, Cursor, Shard
from toys.loader.ranks import Agreement

FINISHED = sys.maxsize
"""The step of a cursor whose epoch has no batch left."""

MOST_LOOKS = 5
"""After so many passes of one batch in a row, they are no looks, but how the user's loop works."""


Progress = tuple[Cursor, int, Any]
"""Where a pass began, how many batches it has given, and a stream's position after them."""


class Bookmark:
    """The one home of a loader's seed and epoch. Loaders that a framework rebuilds share it."""

    is_chosen = is_restored = False
    """Whether the user or a state has said where the next pass begins, and if a state ever has."""
    is_lent = False
    """Whether another loader made the last pass, reading ahead by who knows how much."""
    finished: int | None = None
    """The epoch on whose last batch the restored state was saved."""
    followed: tuple[int, Cursor] | None = None
    """A framework's own count of the epochs, and the place that it stands for."""
    collectives: int | None = None
    """How often the ranks had waited for each other when the last pass began."""
    looks = 0

    def __init__(self, seed: int | None = None) -> None:
        self.upcoming = Cursor(seed)
        """Where the next pass begins."""
        self.progress: Progress = self.upcoming, 0, None
        self.running: weakref.WeakSet[Pass] = weakref.WeakSet()
        self.newcomers: weakref.WeakKeyDictionary[Pass, Progress] = weakref.WeakKeyDictionary()
        """A pass that took one batch while another was running. It counts while it is held."""

    def __reduce__(self) -> Any:
        state = {k: v for k, v in vars(self).items() if k not in ("running", "newcomers")}
        return Bookmark, (), state

    @property
    def delivered(self) -> Cursor:
        """What a checkpoint holds."""
        start, count, position = [self.progress, *self.newcomers.values()][-1]
        return start._replace(step=start.step + count, position=position) if count else start

    def advance(self, progress: Progress) -> None:
        self.progress = progress
        if self.newcomers:
            self.newcomers.clear()

    def check_known(self) -> None:
        if self.is_lent and 0 < self.delivered.step < FINISHED:
            raise RuntimeError(
                "a loader that was rebuilt from this one is in mid-epoch, and only it knows how "
                "many batches it has delivered. Under Accelerate, resume with set_epoch and "
                "skip_first_batches."
            )

    def go_to(self, cursor: Cursor) -> None:
        self.upcoming, self.is_chosen, self.looks = cursor, True, 0
        self.advance((cursor, 0, None))

    def restore(self, cursor: Cursor) -> None:
        self.finished = cursor.epoch if cursor.step == FINISHED else None
        self.go_to(cursor if self.finished is None else cursor.at(cursor.epoch + 1))
        self.progress, self.is_restored, self.followed = (cursor, 0, None), True, None

    def set_epoch(self, epoch: int) -> None:
        # Naming the epoch that is being resumed must not lose the place in it.
        start = self.upcoming.at(epoch, FINISHED if epoch == self.finished else 0)
        self.go_to(self.upcoming if self.upcoming.epoch == epoch else start)

    def catch_up(self, epoch: int) -> None:
        if epoch > self.upcoming.epoch:
            self.go_to(self.upcoming.at(epoch))

    def follow(self, epoch: int) -> None:
        """Go by a framework's count, which may be behind: it need not know of a restored state."""
        if not self.is_restored:
            self.set_epoch(epoch)
        elif self.followed and self.followed[0] == epoch:
            self.go_to(self.followed[1])
        else:
            self.catch_up(epoch)
            self.followed = epoch, self.upcoming


class Run(NamedTuple):
    """What a pass needs to know of its loader."""

    bookmark: Bookmark
    shard: Shard
    varies: bool
    """Whether epochs differ in their order."""
    name: str
    """The same for this loader on every rank."""
    leader: Any = None
    """Something else whose ``epoch`` is followed, such as a framework's sampler."""


Begin = Callable[[Cursor], tuple[Iterator[Any], int | None]]
"""Gives an epoch's items and how many there are. A stream gives None, and (position, item)."""


class Pass:
    """An epoch that starts with its first item, and moves the bookmark as items are taken.

    Taking a single item is a look, which leaves the next pass where it was.
    """

    items: Iterator[Any] | None = None

    def __init__(self, run: Run, begin: Begin, length: Callable[[], int]) -> None:
        self.run, self.begin, self.length, self.calls = run, begin, length, 0

    def __iter__(self) -> Pass:
        return self

    def __len__(self) -> int:
        return self.length()

    def __next__(self) -> Any:
        items, bookmark = self.open() if self.items is None else self.items, self.run.bookmark
        self.calls += 1
        if self.calls == 1:
            bookmark.looks += 1
        elif self.calls == 2:
            self._commit()
        if self.agreement and self.calls > 1:
            self.agreement.check()
        try:
            item = next(items)
        except StopIteration:
            self._end()
            raise
        position, item = item if self.steps is None else (None, item)
        progress: Progress = self.start, self.calls, position
        if self.calls == self.steps:
            progress = self._finished()
        if self.calls > 1:
            bookmark.looks = 0
        if self.calls > 1 or len(bookmark.running) == 1:
            bookmark.advance(progress)
        else:
            bookmark.newcomers[self] = progress
        return item

    @property
    def has_ended(self) -> bool:
        return self.calls > 0 and (
            self.calls == self.steps or self not in self.run.bookmark.running
        )

    def open(self) -> Iterator[Any]:
        bookmark, shard, varies, name, leader = self.run
        if leader is not None:  # Its epoch may be set only after iter().
            bookmark.catch_up(leader.epoch)
        if bookmark.looks >= MOST_LOOKS:
            self._after_many_looks()
        self.start = start = bookmark.upcoming._replace(shard=shard)
        self.agreement = Agreement.of(name, start) if varies and shard != WHOLE else None
        items, self.steps = (iter(()), 0) if start.step == FINISHED else self.begin(start)
        self.items = items
        bookmark.running.add(self)
        return items

    def _commit(self) -> None:
        """This pass is more than a look."""
        bookmark, agreement = self.run.bookmark, self.agreement
        if agreement:
            # Only the first pass after the ranks have met must be the same on all.
            agreement.is_due = not bookmark.is_chosen and bookmark.collectives != agreement.count
            bookmark.collectives = agreement.count
        bookmark.upcoming = self.start.at(self.start.epoch + 1)
        bookmark.is_chosen, bookmark.finished, bookmark.looks = False, None, 0

    def _finished(self) -> Progress:
        return self.start.at(self.start.epoch, FINISHED), 0, None

    def _end(self) -> None:
        bookmark = self.run.bookmark
        if self.calls == 1:
            self._commit()
        if self in bookmark.running:
            bookmark.running.remove(self)
            if not (
                bookmark.is_chosen and self.calls > 2
            ):  # Or else the next epoch is set already.
                bookmark.advance(self._finished())

    def _after_many_looks(self) -> None:
        """Have each look take a new epoch, where that can neither lose nor overlap rows."""
        bookmark, shard, varies, *_ = self.run
        cursor = bookmark.upcoming
        problem = (
            f"next(iter(loader)) was called {MOST_LOOKS} times in a row, and gave the same batch "
            "each time. To train, call iter(loader) once, and next() on that at each step."
        )
        if cursor.step or cursor.earlier or (varies and shard != WHOLE):
            bookmark.looks = 0
            raise RuntimeError(f"{problem} If these were only looks, try again.")
        if not varies and cursor.seed is not None:
            warnings.warn(problem, stacklevel=4)
        bookmark.upcoming = cursor.at(cursor.epoch + 1)
