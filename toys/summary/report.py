"""A summary as text and as HTML."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

from toys.summary.columns import MOST_CHARACTERS, Figures, Preview, share
from toys.summary.thumbnails import SIDE

SHOWN_ROWS, ROWS_IN_TEXT = 5, 3

_HEADINGS = ["column", "dtype", "shape", "missing", "range"]
_ABSENT = Preview("")
# Styles are inline, since some notebooks drop style sheets. Text keeps the theme's own colour.
_CELL = "text-align:left;vertical-align:top;padding:2px 10px;border-bottom:1px solid #8884"
_BAR = "height:1em;margin-top:.1em;background:#4c8fd6"


@dataclass(frozen=True, repr=False)
class Summary:
    """What :func:`toys.describe` found. It shows itself as text or as HTML."""

    caption: str
    columns: list[Figures]
    count: int
    """How many rows were read."""
    shown: list[int]
    """The numbers of the rows that are shown."""

    def __repr__(self) -> str:
        parts = [self.caption]
        if self.columns:
            parts.append(_aligned([_HEADINGS, *[c.facts(self.count) for c in self.columns]], 48))
        for title, bars in self._charts():
            lines = [(label, share, "#" * round(30 * size)) for label, share, size in bars]
            parts.append(f"{_printable(title, 80)}\n{_aligned(lines, 40)}")
        if self.columns and (shown := self.shown[:ROWS_IN_TEXT]):
            # With a line for each column, any number of them fits a terminal.
            cells = [
                [c.name, *[c.previews.get(i, _ABSENT).text for i in shown]] for c in self.columns
            ]
            parts.append(_aligned([["row", *map(str, shown)], *cells], 24))
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        parts = [f"<p>{self.caption}</p>"]
        if self.columns:
            parts.append(_table(_HEADINGS, [map(_html, c.facts(self.count)) for c in self.columns]))
        charts = [
            _table(
                [title], [(_html(label, 40), _html(n), _bar(size)) for label, n, size in bars], 3
            )
            for title, bars in self._charts()
        ]
        parts.append(f'<div style="display:flex;flex-wrap:wrap;gap:0 2em">{"".join(charts)}</div>')
        if self.columns and self.shown:
            rows = [
                [str(i), *[_picture(c.previews.get(i, _ABSENT)) for c in self.columns]]
                for i in self.shown
            ]
            parts.append(_table(["row", *[c.name for c in self.columns]], rows))
        # Without these classes, a notebook would set text between dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _charts(self) -> Iterable[tuple[str, list[tuple[str, str, float]]]]:
        """Each bar has a label, a count, and a size of at most 1."""
        for title, bars in filter(None, map(Figures.chart, self.columns)):
            counts = [n for _, n in bars]
            yield title, [(label, share(n, sum(counts)), n / max(counts)) for label, n in bars]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _printable(text: str, most: int) -> str:
    """Text cut to length, with escapes for characters that would command a terminal."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[: most + 1])
    return text if len(text) <= most else f"{text[: most - 3]}..."


def _aligned(lines: Sequence[Sequence[str]], most: int) -> str:
    cells = [[_printable(cell, most) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)


def _html(text: str, most: int = MOST_CHARACTERS) -> str:
    return escape(_printable(text, most))


def _table(headings: Iterable[str], rows: Iterable[Iterable[str]], span: int = 1) -> str:
    """The headings are text, and the cells are HTML already."""
    head = "".join(f'<th colspan="{span}" style="{_CELL}">{_html(h, 60)}</th>' for h in headings)
    body = ["".join(f'<td style="{_CELL}">{cell}</td>' for cell in row) for row in rows]
    lines = "".join(f"<tr>{line}</tr>" for line in [head, *body])
    style = "border-collapse:collapse;table-layout:auto;color:inherit;margin:0"
    table = f'<table style="{style}">{lines}</table>'
    return f'<div style="overflow-x:auto;margin-bottom:1em">{table}</div>'


def _bar(size: float) -> str:
    return f'<div style="width:100px"><div style="{_BAR};width:{size:.1%}"></div></div>'


def _picture(preview: Preview) -> str:
    text = _html(preview.text)
    if preview.png is None:
        # Dates and numbers stay on one line, and long text wraps in a column of some width.
        style = "min-width:20em;overflow-wrap:anywhere" if len(text) > 40 else "white-space:nowrap"
        return f'<div style="{style}">{text}</div>'
    style = f"width:{SIDE}px;height:{SIDE}px;max-width:none;object-fit:contain;object-position:0 0"
    source = f"data:image/png;base64,{b64encode(preview.png).decode()}"
    return f'<img src="{source}" alt="{text}" title="{text}" style="{style}">'
