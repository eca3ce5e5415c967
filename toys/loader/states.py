"""A loader's place in its run, as the plain values of a checkpoint."""

from typing import Any

from toys.core.checks import at_least
from toys.core.cursor import Cursor, Leg
from toys.core.trees import tupled
from toys.loader.passes import FINISHED

VERSION = 2
"""A state without one is from 0.1.0."""


def state_of(cursor: Cursor, identity: dict[str, Any], leg: Leg) -> dict[str, Any]:
    is_finished = cursor.step == FINISHED
    cursor = cursor.at(cursor.epoch + 1) if is_finished else cursor
    return {
        "version": VERSION,
        **identity,
        **leg._replace(step=cursor.step)._asdict(),
        "epoch": cursor.epoch,
        "after_last_batch": is_finished,
        "earlier": list(map(list, cursor.earlier)),
        "is_listed": cursor.is_listed,
    } | ({"rank": cursor.shard.rank, "position": cursor.position} if cursor.position else {})


def leg_in(state: dict[str, Any]) -> Leg:
    return Leg(*[state[name] for name in Leg._fields])


def cursor_in(state: Any, identity: dict[str, Any], leg: Leg, own: Cursor) -> Cursor:
    """Where a loader with this identity, leg and cursor goes on from a state."""
    if isinstance(state, dict) and "chunks" in (*state, *identity):  # It depends on memory=.
        state, identity = {"chunks": None} | state, {"chunks": None} | identity
    if not isinstance(state, dict) or not {*identity, *leg._fields, "epoch"} <= state.keys():
        raise ValueError("this is not the state_dict() of a seeded toys loader of this kind.")
    if state.get("version", 1) > VERSION:
        raise ValueError("this state is from a later release of toys. Upgrade toys.")
    if different := [name for name in identity if state[name] != identity[name]]:
        theirs, ours = (", ".join(f"{n}={d[n]}" for n in different) for d in (state, identity))
        chunks = "The chunks depend on the files and on memory=. " * ("chunks" in different)
        raise ValueError(
            f"this state is from a loader with {theirs}, but this one has {ours}. {chunks}"
            "Build the loader as it was, or start an epoch with set_epoch."
        )
    epoch, step = (at_least(0, state[name], name) for name in ("epoch", "step"))
    cursor = own.at(epoch)._replace(is_listed=state.get("is_listed", True))
    if state.get("after_last_batch", epoch and not step):
        return cursor.at(epoch - 1, FINISHED)
    earlier = tuple(Leg(*each) for each in state.get("earlier", ()))
    last = leg_in(state)
    if last != leg._replace(step=step):
        return cursor._replace(earlier=earlier + (last,) * (step > 0))
    # Another rank's position says nothing of this one's shards, so it counts its batches again.
    position = tupled(state["position"]) if state.get("rank") == own.shard.rank else None
    return cursor._replace(step=step, earlier=earlier, position=position)
