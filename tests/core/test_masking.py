import base64
import json
import string
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import SecretStr

from lightsage.core.masking import MaskedStream, Masker
from lightsage.core.secret_forms import url_credentials

MASK = "[secret:KEY]"
values = st.text(string.ascii_letters + string.punctuation + "é🎉", min_size=8, max_size=90)
filler = st.text("0123456789 \n€", max_size=40)


def masker(value):
    return Masker([("KEY", SecretStr(value))])


def streamed(masker, data, sizes, errors="replace"):
    stream, pieces = MaskedStream(masker, errors), []
    for size in sizes:
        pieces.append(stream.feed(data[:size]))
        data = data[size:]
    return "".join([*pieces, stream.feed(data), stream.close()])


@given(values, filler, filler)
def test_every_form_of_a_value_is_masked(value, before, after):
    forms = [value, json.dumps(value)[1:-1], json.dumps(json.dumps(value))[3:-3]]
    forms += [quote(value, safe=""), quote_plus(value), value.encode().hex()]
    forms += [
        base64.b64encode(value.encode()).decode(),
        base64.encodebytes(value.encode()).decode(),
    ]
    for form in forms:
        masked = masker(value).text(before + form + after)
        assert MASK in masked
        assert not set(masked.replace(MASK, "")) & set(string.ascii_letters)


@given(values, st.binary(max_size=80), st.binary(max_size=5))
def test_value_inside_longer_base64_is_masked(value, before, after):
    encoded = base64.encodebytes(before + value.encode() + after).decode()
    left = masker(value).text(encoded).replace(MASK, "").replace("\n", "")

    assert len(left) <= (len(before) + len(after)) * 4 // 3 + 6


@given(
    st.one_of(values, st.sampled_from(["1", "true", "abcd", "aaaaaaaa"])),
    st.lists(st.sampled_from([None, "KEY=", "a", " ", "€", "\n", "\\n", MASK]), max_size=30),
    st.lists(st.integers(0, 30), max_size=60),
)
def test_masking_does_not_depend_on_how_reads_fall(value, parts, sizes):
    text = "".join(value if part is None else part for part in parts)

    assert streamed(masker(value), text.encode(), sizes) == masker(value).text(text)


@given(st.binary(max_size=300), st.lists(st.integers(0, 30), max_size=20))
def test_binary_without_a_secret_is_unchanged(data, sizes):
    text = streamed(masker("not-in-there"), data, sizes, "surrogateescape")

    assert text.encode(errors="surrogateescape") == data


@given(st.integers(0, 400), st.integers(0, 400))
def test_no_part_of_a_secret_survives_a_cut(head, tail):
    data = b"WXYZQQQQQQWXYZ " * 30
    stream = MaskedStream(masker("WXYZQQQQQQWXYZ"))
    text = stream.feed(data[:head]) + stream.cut(9) + stream.feed(data[tail:]) + stream.close()

    assert not set(text.replace(MASK, "")) & set("WXYZQ")


@pytest.mark.parametrize(
    ("value", "text", "masked"),
    [
        ("1", '{"n":1} MONKEY=1 KEY=10', '{"n":1} MONKEY=1 KEY=10'),
        ("1", 'KEY=1 "KEY": "1"', f'KEY={MASK} "KEY": "{MASK}"'),
        ("true", "true KEY=true", f"true KEY={MASK}"),
        ("prod", "product prod, \\nprod %3Dprod", f"product {MASK}, \\n{MASK} %3D{MASK}"),
        ("secret", f"secret {MASK}", f"{MASK} {MASK}"),
        ("line one\nline two\n}", "3: line two }", f"3: {MASK} }}"),
        ("Bearer abcdefgh", "Bearer of abcdefgh", f"Bearer of {MASK}"),
        ("postgres://me:p%40ssword@db/x", "password p@ssword", f"password {MASK}"),
    ],
)
def test_short_values_and_parts(value, text, masked):
    assert masker(value).text(text) == masked


def test_overlapping_secrets_leave_nothing_between():
    both = Masker([("A", SecretStr("abcdefgh12")), ("B", SecretStr("gh12345678"))])

    assert both.text("-abcdefgh12345678-") == "-[secret:A]-"


def test_decoded_json_keeps_its_structure():
    data = {"12345678": [12345678, "a\ud83d", None], "n": 1}

    assert masker("12345678").data(data) == {MASK: [MASK, "a?", None], "n": 1}
    assert masker("1").data({"KEY": 1, "n": 1}) == {"KEY": MASK, "n": 1}


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("pip install git+https://ghp_abc@host/r", ["ghp_abc"]),
        ("psql postgres://postgres:postgres@db", ["postgres:postgres"]),
        ("curl 'https://h/?page=2&access_token=t0k'", ["t0k"]),
        ("ssh://git@host https://u:$TOKEN@h https://h/?key=${KEY} https://h/@scope/x", []),
    ],
)
def test_credentials_in_urls(text, found):
    assert list(url_credentials(text)) == found


@given(st.text("ab\n", min_size=8, max_size=80), st.text("ab \n", max_size=60), st.integers(1, 9))
def test_releasing_whole_lines_early_changes_nothing(value, noise, size):
    masker = Masker([("KEY", SecretStr(value))])
    text = f"{noise}{value}{noise}\n{base64.encodebytes((noise + value).encode()).decode()}"
    stream, released = MaskedStream(masker), ""
    for start in range(0, len(text), size):
        released += stream.feed(text[start : start + size].encode()) + stream.whole_lines()

    assert released + stream.close() == masker.text(text)


def line_by_line(masker, text):
    stream = MaskedStream(masker)
    lines = text.encode().splitlines(keepends=True)
    return "".join(stream.feed(line) + stream.whole_lines() for line in lines) + stream.close()


@given(values, st.binary(max_size=40), st.integers(1, 80), st.sampled_from(["\n", "\r\n", "\\n"]))
def test_base64_is_masked_at_any_width(value, before, width, line_break):
    encoded = base64.b64encode(before + value.encode()).decode()
    text = "".join(encoded[at : at + width] + line_break for at in range(0, len(encoded), width))
    whole, live = masker(value).text(text), line_by_line(masker(value), text)

    def left(masked):
        return len(masked.replace(MASK, "").replace(line_break, ""))

    assert left(whole) <= len(before) * 4 // 3 + 6
    # A narrower line can pass for a word that ends in a secret's first two characters by chance.
    assert live == whole if width >= 16 else left(live) <= left(whole) + 2


def test_words_that_end_as_a_secrets_base64_begins_are_not_held_back():
    stream = MaskedStream(masker("secret-value"))  # c2VjcmV0...

    for line in ("sync\n", "Running in public\n", "on ec2\n", f"{'0' * 40}\n"):
        assert stream.feed(line.encode()) + stream.whole_lines() == line


def test_whole_lines_are_not_held_back():
    stream = MaskedStream(Masker([("KEY", SecretStr("secret-" * 20))]))

    assert stream.feed(b"one\ntwo\nsecret-") + stream.whole_lines() == "one\ntwo\n"
