"""How large things may get, and the errors for going further."""

import sys

MOST_LISTED_ROWS = 2**32
"""Row numbers for more would take over 32 GiB."""

MOST_SHUFFLED_ROWS, MOST_SEEDED_ROWS = 2**28, 2**24
"""A longer random order is computed and not listed. The second is for a seeded loader's."""

MOST_DEPTH = 128
"""Pickling or copying a deeper view would come near Python's recursion limit."""

MOST_MANIFEST_BYTES = 2**26
"""Enough for over 100,000 columns. Parsing takes several times a manifest's size in memory."""


def check_length(length: int) -> None:
    if length > sys.maxsize:
        raise OverflowError(f"a view holds at most {sys.maxsize:,} rows, not {length:,}.")


def check_listable(length: int, operation: str) -> None:
    if length > MOST_LISTED_ROWS:
        raise OverflowError(
            f"{operation} lists every row, which it does for at most {MOST_LISTED_ROWS:,} rows, "
            f"not {length:,}. Work on slices of the dataset."
        )


def check_depth(depth: int) -> None:
    if depth > MOST_DEPTH:
        raise RecursionError(
            f"operations can be nested at most {MOST_DEPTH} deep. Do several maps in one function, "
            "or evaluate the dataset so far with toys.cache."
        )


def check_manifest(size: int, store: object) -> None:
    if size > MOST_MANIFEST_BYTES:
        raise OverflowError(
            f"a manifest holds at most {MOST_MANIFEST_BYTES:,} bytes, but that of {store} has "
            f"{size:,}. Save many numbers as one column, with toys.flatten, and no data as hints."
        )
