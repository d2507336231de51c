import re

from hypothesis import given
from hypothesis import strategies as st

from lightsage.judging.shorten import fair_share, shorten

lines = st.lists(
    st.sampled_from(["ok\n", "x FAILED\n", "an error here\n", "y" * 300]), max_size=200
)


@given(lines, st.integers(120, 3000))
def test_every_character_is_shown_or_counted(parts, limit):
    text = "".join(parts)
    short = shorten(text, limit)
    pieces = re.split(r"\n\[lightsage: ([\d,]+) characters cut\]\n", short)

    position = 0
    for index, piece in enumerate(pieces):
        if index % 2:
            position += int(piece.replace(",", ""))
        else:
            assert text.startswith(piece, position)
            position += len(piece)
    assert position == len(text)
    assert len(short) < limit + 400


@given(st.lists(st.tuples(st.integers(0, 10**6), st.sampled_from([1, 8])), max_size=40))
def test_shares_fit_the_room_and_use_it(texts):
    share = fair_share(texts, 100_000)
    used = sum(min(length, share * weight) for length, weight in texts)

    assert min(sum(length for length, _ in texts), 99_000) <= used <= 100_000


def test_one_sure_failure_outranks_many_mentions_of_errors():
    noise = "test_error_handling ... ok\n" * 5000

    assert "test_refund FAILED" in shorten(f"{noise}test_refund FAILED\n{noise}", 600)
