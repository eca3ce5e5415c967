"""Keeping the cursor between passes over a loader, and moving it during one."""

from collections.abc import Callable, Iterator
from typing import Any

from toys.core.cursor import WHOLE, Cursor, Shard
from toys.loader.ranks import Agreement


class Bookmark:
    """The one home of a loader's seed and epoch. Loaders that a framework rebuilds share it."""

    def __init__(self, seed: int | None = None) -> None:
        self.upcoming = self.delivered = Cursor(seed)
        """Where the next pass begins, and what a checkpoint holds."""
        self.is_chosen = self.is_restored = False
        """Whether the user, or a state, has said where the next pass begins."""
        self.is_lent = False
        """Whether another loader made the last pass, reading ahead by who knows how much."""
        self.is_alone = False
        """Whether passes are this rank's own business, as when it profiles."""
        self.followed = ""
        """The last of rank 0's passes that this rank went along with."""

    def go_to(self, epoch: int, step: int = 0) -> None:
        self.upcoming = self.delivered = self.upcoming.at(epoch, step)
        self.is_chosen = True

    def set_epoch(self, epoch: int) -> None:
        # Naming the epoch that is being resumed must not lose the place in it.
        self.go_to(epoch, self.upcoming.step if self.upcoming.epoch == epoch else 0)

    def catch_up(self, epoch: int) -> None:
        """Follow a framework's count, unless it is behind: it may not know of a restored state."""
        if epoch > self.upcoming.epoch:
            self.go_to(epoch)


class Pass:
    """An epoch that starts with its first item, and moves the bookmark as items are taken.

    Under sharding, taking a single item is a peek, which leaves the next pass where it was: one
    rank alone may do that. ``leader`` is a framework's sampler, whose epoch is followed.
    """

    def __init__(
        self,
        bookmark: Bookmark,
        begin: Callable[[Cursor], Iterator[Any]],
        steps: int,
        shard: Shard,
        agreement: Agreement | None,
        leader: Any,
    ) -> None:
        self.bookmark, self.begin, self.steps, self.shard = bookmark, begin, steps, shard
        self.agreement, self.leader, self.calls = agreement, leader, 0
        bookmark.delivered = bookmark.upcoming

    def __iter__(self) -> "Pass":
        return self

    def __len__(self) -> int:
        return self.steps

    @property
    def has_ended(self) -> bool:
        return self.calls > 0 and self.bookmark.delivered.step == 0

    def __next__(self) -> Any:
        bookmark, agreement = self.bookmark, self.agreement
        if not self.calls:
            self._start()
        self.calls += 1
        start = self.start
        if self.calls == (1 if self.shard == WHOLE else 2):
            bookmark.upcoming, bookmark.is_chosen = start.at(start.epoch + 1), False
            bookmark.followed = agreement.seen if agreement else ""
        step = start.step + self.calls
        if step == self.steps and agreement:
            agreement.complete(start)
        item = next(self.items)
        is_last = step >= self.steps
        bookmark.delivered = start.at(start.epoch + 1) if is_last else start.at(start.epoch, step)
        return item

    def _start(self) -> None:
        bookmark = self.bookmark
        if self.leader is not None:  # Its epoch may be set only after iter().
            bookmark.catch_up(self.leader.epoch)
        self.start = bookmark.upcoming._replace(shard=self.shard)
        if self.agreement:
            self.start = self.agreement.start(self.start, bookmark.is_chosen, bookmark.followed)
        self.items = self.begin(self.start)
