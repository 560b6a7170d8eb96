"""WAV files give their converter counts, whatever their header says of their length."""

import struct

import numpy as np
import pytest
import soundfile

from channel_gan.capture import read_signal

pytestmark = pytest.mark.filterwarnings("error")

COUNTS = np.random.default_rng(0).integers(-100, 100, (3001, 2))
SAMPLES = COUNTS @ [1, 1j]
LIST_CHUNK = b"LIST" + struct.pack("<I", 400) + bytes(400)


def pcm16(size, riff_size=None, counts=COUNTS):
    layout = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 2, 48_000, 192_000, 4, 16)
    riff = struct.pack("<4sI4s", b"RIFF", min(size + 36, 2**32 - 1) if riff_size is None else riff_size, b"WAVE")
    return riff + layout + struct.pack("<4sI", b"data", size) + counts.astype("<i2").tobytes()


def read(tmp_path, content):
    (tmp_path / "rx.wav").write_bytes(content)
    return read_signal(tmp_path / "rx.wav")[:]


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize(("form", "endian"), [(f, "FILE") for f in ("WAV", "WAVEX", "RF64", "W64")] + [("WAV", "BIG")])
@pytest.mark.parametrize(
    ("subtype", "bits"), [("PCM_U8", 8), ("PCM_16", 16), ("PCM_24", 24), ("PCM_32", 32), ("FLOAT", 0), ("DOUBLE", 0)]
)
def test_every_form_gives_counts(tmp_path, channels, form, endian, subtype, bits):
    counts = COUNTS[:, :channels] * 2 ** max(bits - 8, 0) + 1
    with soundfile.SoundFile(tmp_path / "rx.dat", "w", 48_000, channels, subtype, endian, form) as file:
        file.write((counts << (32 - bits)).astype(np.int32) if bits else counts.astype(float))
        if form != "W64":
            file.comment = "Stored after the samples. " * 20
    signal = read_signal(tmp_path / "rx.dat")
    expected = counts @ [1, 1j][:channels]
    np.testing.assert_array_equal(signal[:], expected)
    np.testing.assert_array_equal(signal[7:11], expected[7:11])
    assert signal.sample_rate == 48_000


@pytest.mark.parametrize(("size", "riff_size"), [(0, 0), (0, 8), (0, 36), (2**32 - 1, None), (0x7FFFF000, None)])
@pytest.mark.parametrize("silence", [0, 100])
def test_without_a_length_the_samples_run_to_the_end(tmp_path, size, riff_size, silence):
    content = pcm16(size, riff_size, np.pad(COUNTS, ((silence, 0), (0, 0)))) + b"\1"
    np.testing.assert_array_equal(read(tmp_path, content), np.pad(SAMPLES, (silence, 0)))


@pytest.mark.parametrize("riff_size", [None, 36 + 4 * len(COUNTS)])
def test_a_length_that_is_too_short_is_overruled(tmp_path, riff_size):
    with pytest.warns(UserWarning, match="states 100 samples but holds 3,001"):
        np.testing.assert_array_equal(read(tmp_path, pcm16(400, riff_size)), SAMPLES)


@pytest.mark.parametrize("tail", [LIST_CHUNK, b"ID3\4" + bytes(2000), b"TAG" + bytes(125), bytes(16)], ids=range(4))
def test_what_follows_the_samples_is_not_read(tmp_path, tail):
    np.testing.assert_array_equal(read(tmp_path, pcm16(4 * len(COUNTS)) + tail), SAMPLES)


def test_refusals_name_the_cause(tmp_path):
    with pytest.raises(ValueError, match="truncated: it has 12,004 of 20,000 bytes"):
        read(tmp_path, pcm16(20_000))
    with pytest.raises(ValueError, match="No 'data' chunk"):
        read(tmp_path, pcm16(0)[:36])
    soundfile.write(tmp_path / "rx.wav", COUNTS / 100, 8000, "ULAW")
    with pytest.raises(ValueError, match="U-Law"):
        read_signal(tmp_path / "rx.wav")
