"""Cells that are stored as a run of bytes each."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from toys.sources.libraries import loaded


class Codec(NamedTuple):
    kind: type | None
    write: Callable[[Any], Any]
    """To a string, or for a ``binary`` codec to bytes."""
    read: Callable[[Any], Any]
    binary: bool = False


def _join_words(words: list[str]) -> str:
    return "\0".join(words) + "\0" if words else ""


def _write_moment(moment: datetime) -> str:
    return moment.isoformat() + (f"[{moment.tzinfo}]" if type(moment.tzinfo) is ZoneInfo else "")


def _read_moment(text: str, parse: Callable[[str], datetime] = datetime.fromisoformat) -> datetime:
    moment, _, zone = text.removesuffix("]").partition("[")
    return parse(moment).astimezone(ZoneInfo(zone)) if zone else parse(moment)


def _read_timestamp(text: str) -> datetime:
    import pandas

    return _read_moment(text, pandas.Timestamp)


_MICROSECOND = timedelta(microseconds=1)

CODECS = {
    "str": Codec(str, str, str),
    "bytes": Codec(bytes, bytes, bytes, binary=True),
    "numpy.str": Codec(np.str_, str.__str__, np.str_),
    "numpy.bytes": Codec(np.bytes_, bytes, np.bytes_, binary=True),
    # One split() makes a list of tokens several times faster than one slice for each.
    "words": Codec(None, _join_words, lambda text: text.split("\0")[:-1]),
    "int": Codec(int, hex, lambda text: int(text, 16)),
    "complex": Codec(complex, repr, complex),
    "decimal": Codec(Decimal, str, Decimal),
    "path": Codec(type(Path()), Path.as_posix, Path),
    "date": Codec(date, date.isoformat, date.fromisoformat),
    "time": Codec(time, time.isoformat, time.fromisoformat),
    "datetime": Codec(datetime, _write_moment, _read_moment),
    "pandas.timestamp": Codec(None, _write_moment, _read_timestamp),
    "timedelta": Codec(
        timedelta, lambda d: f"{d // _MICROSECOND}", lambda n: int(n) * _MICROSECOND
    ),
}
_NAMES = {codec.kind: name for name, codec in CODECS.items()}


def codec_for(cell: Any) -> str | None:
    if isinstance(cell, datetime | time) and not has_plain_zone(cell):
        return None
    return (
        "pandas.timestamp" if type(cell) is loaded("pandas.Timestamp") else _NAMES.get(type(cell))
    )


def has_plain_zone(moment: Any) -> bool:
    """Whether an offset, or the name of a zone, says it all."""
    if isinstance(moment, datetime) and type(moment.tzinfo) is ZoneInfo:
        return moment.tzinfo.key is not None
    return not moment.fold and isinstance(moment.tzinfo, timezone | None)
