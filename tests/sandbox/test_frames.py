import struct
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightsage.sandbox.frames import Decoder, FrameError, encode

frames = st.lists(st.tuples(st.text(max_size=9), st.text(), st.binary(max_size=99)), max_size=9)


@given(frames, st.integers(1, 50))
def test_frames_survive_reads_of_any_size(sent, size):
    data = b"".join(encode(op, payload, text=text) for op, text, payload in sent)
    decoder = Decoder(limit=2**20)
    got = [
        f for start in range(0, len(data), size) for f in decoder.feed(data[start : start + size])
    ]

    assert got == [({"op": op, "text": text}, payload) for op, text, payload in sent]


@pytest.mark.parametrize("header", [b"", b"\xff", b"[]", b'{"op": 1}', b"[" * 5000])
def test_bad_header_is_refused(header):
    with pytest.raises(FrameError):
        Decoder(limit=2**20).feed(struct.pack(">II", len(header), 0) + header)


def test_oversized_frame_is_refused_before_it_arrives():
    with pytest.raises(FrameError, match="over 100 bytes"):
        Decoder(limit=100).feed(struct.pack(">II", 2, 99))


def test_supervisor_refuses_to_run_outside_a_container():
    program = "from lightsage.sandbox.supervisor import main; main()"
    done = subprocess.run([sys.executable, "-c", program], input=b"", capture_output=True)

    assert done.returncode == 1
    assert b"only as a container's first process" in done.stderr
