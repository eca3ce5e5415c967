import re

import toys


def test_the_datas_text_stays_text_in_html():
    markup = '<b title="x">&amp;'

    class Odd:
        def __repr__(self):
            return markup

    Odd.__name__ = markup
    page = toys.describe([{markup: markup, "odd": Odd()}] * 2)._repr_html_()
    assert set(re.findall(r"<(\w+)", page)) == {"div", "p", "table", "tr", "th", "td"}
    assert page.count("&lt;b title=&quot;x&quot;&gt;&amp;amp;") == 9


def test_control_characters_do_not_reach_the_terminal():
    odd = "\x1b\r\n\x9b\u202e"
    text = repr(toys.describe([{odd: odd}] * 2))
    assert all(line.isprintable() for line in text.split("\n"))
    assert text.count(r"\x1b\r\n\x9b\u202e") == 6


def test_long_text_is_cut():
    summary = toys.describe([{"n" * 10**5: "x" * 10**5}] * 2)
    assert max(map(len, repr(summary).splitlines())) <= 100
    assert len(summary._repr_html_()) < 10**4
