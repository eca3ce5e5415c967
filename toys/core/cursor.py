"""Where a pass over the data stands."""

from typing import Any, NamedTuple


class Shard(NamedTuple):
    """One of several readers that divide the rows among them."""

    rank: int
    world: int


WHOLE = Shard(0, 1)


class Leg(NamedTuple):
    """A stretch of an epoch that was run on one number of ranks, with one size of batch."""

    world_size: int
    batch_size: int | None
    max_tokens: int | None
    step: int = 0


class Cursor(NamedTuple):
    """All that decides which rows come next, for a dataset and for a stream."""

    seed: int | None = None
    epoch: int = 0
    step: int = 0
    """How many batches of the present leg have been delivered."""
    earlier: tuple[Leg, ...] = ()
    """The legs of this epoch that came before."""
    shard: Shard = WHOLE
    """This process among the ranks."""
    is_listed: bool = False
    """Whether the order is listed however long it is, as in a run that 0.1.0 began."""

    # The rest is for streams, whose operations each pass on a changed copy.
    position: Any = None
    """Nested tuples of numbers, from which the stream goes on. None is its start."""
    worker: Shard = WHOLE
    """This process among the workers that divide one rank's shards."""
    batch_size: int = 0
    """How many rows are taken at a time, or 0 if they are scanned."""
    shuffles: tuple[int, ...] = ()
    """The seeds of the shuffles that the rows will go through."""
    path: tuple[int, ...] = ()
    """Tells apart several reads of one stream within an epoch."""
    salt: int = 0
    """Changes the order, but not the rows, of a reader that cannot know the epoch."""
    piece: int | None = None
    """The only one of this reader's shards that is wanted."""
    outer: tuple[Any, ...] | None = None
    """Beneath a slice, whose rows must not change, this seeds the code in place of the epoch."""

    @property
    def is_seeded(self) -> bool:
        return self.seed is not None or self.outer is not None

    @property
    def shared(self) -> tuple[Any, ...] | None:
        """What seeds the code that all readers must run alike, or None without a seed."""
        return (self.seed, self.epoch, self.path, self.outer) if self.is_seeded else None

    @property
    def is_at_start(self) -> bool:
        """Whether a stream's first row comes first."""
        later = self.shuffles, self.position, self.piece, self.shard.rank, self.worker.rank
        return not any(later)

    @property
    def reading(self) -> tuple[Any, ...]:
        """What a stream's random choices depend on."""
        return self.seed, self.epoch, *self.shard, *self.worker, self.path, self.salt

    def key(self, *place: Any) -> tuple[Any, ...] | None:
        """What the user's code is seeded with at this place, or None without a seed."""
        return (*self.reading, self.outer, len(self.earlier), *place) if self.is_seeded else None

    def at(self, epoch: int, step: int = 0) -> Cursor:
        return Cursor(self.seed, epoch, step, (), self.shard, self.is_listed)
