import re

from hypothesis import given
from hypothesis import strategies as st

from lightsage.core.diff import unified_diff
from lightsage.core.text import Ends, gist

files = st.lists(st.sampled_from(["a", "b", "c", "", "+", "@@"]), max_size=40)


def patched(old, diff):
    new, position = [], 0
    for line in diff.split("\n") if diff else []:
        if hunk := re.fullmatch(r"@@ -(\d+),(\d+) .* @@", line):
            start = int(hunk[1]) - (hunk[2] != "0")
            new, position = new + old[position:start], start
            continue
        if line[0] != "+":
            assert old[position] == line[1:]
            position += 1
        if line[0] != "-":
            new.append(line[1:])
    return new + old[position:]


def text_of(lines):
    return "".join(f"{line}\n" for line in lines)


@given(files, files, files, files)
def test_diff_turns_the_old_file_into_the_new(head, old, new, tail):
    old, new = head + old + tail, head + new + tail

    assert patched(old, unified_diff(text_of(old), text_of(new))) == new


def test_diff_of_long_files_is_still_right():
    old = [str(number % 50) for number in range(30_000)]
    new = ["first", *old[::-1], "last"]

    assert patched(old, unified_diff(text_of(old), text_of(new))) == new


@given(st.lists(st.text("abc", max_size=30), max_size=20), st.integers(0, 60))
def test_ends_keep_the_start_and_end_and_count_the_rest(pieces, limit):
    ends, whole = Ends(limit), "".join(pieces)
    for piece in pieces:
        ends.add(piece)

    if len(whole) <= limit:
        assert ends.text() == whole
    else:
        head, count, tail = re.split(r"\n\[lightsage: (\d+) characters cut\]\n", ends.text())
        assert len(head + tail) == limit
        assert head + whole[len(head) : len(head) + int(count)] + tail == whole


def test_gist_prefers_an_error_to_a_trailer():
    assert (
        gist("added 1\nnpm error Missing script\nnpm error See the log\n")
        == "npm error Missing script"
    )
    assert gist("a\n1 failed\n\n") == "1 failed"
