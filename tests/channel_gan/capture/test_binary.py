"""Files written by each format's own library or convention read back as the same samples."""

import json
import tarfile
import tracemalloc
import wave

import h5py
import numpy as np
import pytest
from scipy.io import savemat, wavfile

from channel_gan.capture import read_signal

RNG = np.random.default_rng(0)
PARTS = np.clip(np.round(25 * RNG.normal(size=(4000, 2))), -120, 120)
SAMPLES = PARTS.view(complex)[:, 0]
NOISE = RNG.normal(size=(4000, 2))
STORED = {
    "complex64": NOISE.astype("<f4"),
    "complex128": NOISE,
    "int16": (2000 * NOISE).astype("<i2"),
    "int8": PARTS.astype("i1"),
    "uint8": (PARTS + 128).astype("u1"),
}


def joined(parts):
    return parts[..., 0] + 1j * parts[..., 1]


@pytest.mark.parametrize(
    ("name", "stored", "dtype"),
    [
        ("rx.cf32", "complex64", None),
        ("rx", "complex64", None),
        ("rx.CS16", "int16", None),
        ("rx.cs8", "int8", None),
        ("rx.cu8", "uint8", None),
        ("rx.bin", "complex128", "complex128"),
        ("rx", "int16", "sc16"),
        ("rx.dat", "uint8", "uint8"),
    ],
)
def test_headerless(tmp_path, name, stored, dtype):
    STORED[stored].tofile(tmp_path / name)
    expected = joined(STORED[stored] - (127.5 if stored == "uint8" else 0))
    signal = read_signal(tmp_path / name, dtype=dtype, sample_rate=2e6)
    np.testing.assert_array_equal(signal[:], expected)
    np.testing.assert_array_equal(signal[-7:], expected[-7:])
    assert signal.sample_rate == 2e6


@pytest.mark.parametrize(("stored", "claimed"), [(a, b) for a in STORED for b in STORED if a != b])
def test_a_wrong_type_names_the_option(tmp_path, stored, claimed):
    STORED[stored].tofile(tmp_path / f"rx.{claimed}")
    with pytest.raises(ValueError, match=f"rx.{claimed}.*--dtype"):
        read_signal(tmp_path / f"rx.{claimed}")


def test_a_long_file_is_not_loaded(tmp_path):
    with (tmp_path / "long.cs16").open("wb") as file:
        file.truncate(4 * 10**8)
    tracemalloc.start()
    signal = read_signal(tmp_path / "long.cs16")
    assert len(signal) == 10**8
    assert signal[-1000:].shape == (1000,)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


def write_sigmf(folder, datatype, stored, channels=1):
    stored.tofile(folder / "rx.sigmf-data")
    fields = {"datatype": datatype, "num_channels": channels, "sample_rate": 1e6, "version": "1.2.0"}
    meta = {"global": {f"core:{key}": value for key, value in fields.items()}, "captures": [], "annotations": []}
    (folder / "rx.sigmf-meta").write_text(json.dumps(meta))
    with tarfile.open(folder / "rx.sigmf", "w", format=tarfile.PAX_FORMAT) as archive:
        for name in ("rx.sigmf-meta", "rx.sigmf-data"):
            archive.add(folder / name, f"rx/{name}")


@pytest.mark.parametrize("name", ["rx.sigmf-meta", "rx.sigmf-data", "rx.sigmf"])
@pytest.mark.parametrize(
    ("datatype", "stored", "channels", "expected"),
    [
        ("cf32_le", PARTS.astype("<f4"), 1, SAMPLES),
        ("cf64_be", PARTS.astype(">f8"), 1, SAMPLES),
        ("ci16_be", PARTS.astype(">i2"), 2, SAMPLES.reshape(-1, 2)),
        ("cu8", STORED["uint8"], 1, SAMPLES + 0.5 + 0.5j),
        ("ri16_le", PARTS.astype("<i2"), 1, PARTS.ravel()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_sigmf(tmp_path, name, datatype, stored, channels, expected):
    write_sigmf(tmp_path, datatype, stored, channels)
    signal = read_signal(tmp_path / name, sample_rate=5.0)
    np.testing.assert_array_equal(signal[:], expected)
    assert signal.sample_rate == 1e6


@pytest.mark.parametrize(("kept", "lost"), [("meta", "data"), ("data", "meta")])
def test_half_a_sigmf_pair_names_the_other(tmp_path, kept, lost):
    write_sigmf(tmp_path, "cf32_le", PARTS.astype("<f4"))
    for name in (f"rx.sigmf-{lost}", "rx.sigmf"):
        (tmp_path / name).unlink()
    with pytest.raises(ValueError, match=f"no rx.sigmf-{lost}"):
        read_signal(tmp_path / f"rx.sigmf-{kept}")


@pytest.mark.parametrize(
    ("stored", "expected"),
    [(PARTS.astype("i2"), SAMPLES), (STORED["uint8"], SAMPLES), (PARTS[:, 0].astype("f4"), SAMPLES.real)],
)
def test_wav(tmp_path, stored, expected):
    wavfile.write(tmp_path / "rx.wav", 48000, stored)
    signal = read_signal(tmp_path / "rx.wav")
    np.testing.assert_array_equal(signal[:], expected)
    assert signal.sample_rate == 48000


def test_24_bit_wav(tmp_path):
    with wave.open(str(tmp_path / "rx.wav"), "wb") as file:
        file.setparams((2, 3, 48000, 0, "NONE", ""))
        file.writeframes(PARTS.astype("<i4").view("u1").reshape(-1, 4)[:, :3].tobytes())
    np.testing.assert_array_equal(read_signal(tmp_path / "rx.wav")[:], 256 * SAMPLES)


def save_mat73(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            stored = np.atleast_2d(value).T.copy()
            file[name] = stored.view([("real", "f8"), ("imag", "f8")]) if np.iscomplexobj(stored) else stored


SAVERS = {
    "v5.mat": savemat,
    "v73.mat": save_mat73,
    "rx.npz": lambda path, variables: np.savez_compressed(path, **variables),
}


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("shape", [(-1, 1), (1, -1)])
def test_variables(tmp_path, name, shape):
    path = tmp_path / name
    SAVERS[name](path, {"rx": SAMPLES.reshape(shape), "Fs": 1e6})
    np.testing.assert_array_equal(read_signal(path)[:], SAMPLES, strict=True)
    assert read_signal(path).sample_rate == 1e6

    SAVERS[name](path, {"I": PARTS[:, 0].reshape(shape), "Q": PARTS[:, 1].reshape(shape)})
    np.testing.assert_array_equal(read_signal(path)[:], SAMPLES, strict=True)

    SAVERS[name](path, {"tx": SAMPLES.reshape(shape), "both": np.c_[SAMPLES, 2 * SAMPLES]})
    np.testing.assert_array_equal(read_signal(path, key="both", columns="1")[5:9], 2 * SAMPLES[5:9])
    for key in (None, "absent"):
        with pytest.raises(ValueError, match=r"(?=.*tx \()(?=.*both \().*--tx-key"):
            read_signal(path, key=key)


def test_fields_of_a_matlab_struct(tmp_path):
    savemat(tmp_path / "v5.mat", {"run": {"tx": SAMPLES, "rx": 2 * SAMPLES, "note": "bench"}})
    save_mat73(tmp_path / "v73.mat", {"run/tx": SAMPLES, "run/rx": 2 * SAMPLES})
    for name in ("v5.mat", "v73.mat"):
        np.testing.assert_array_equal(read_signal(tmp_path / name, key="run.rx")[:], 2 * SAMPLES)


def test_real_arrays_stay_real_unless_paired_and_lose_their_time_column(tmp_path):
    np.save(tmp_path / "rx.npy", np.c_[np.arange(4000) / 1e3, PARTS])
    np.testing.assert_array_equal(read_signal(tmp_path / "rx.npy")[:], PARTS, strict=True)
    np.testing.assert_array_equal(read_signal(tmp_path / "rx.npy", columns="1,2")[:], SAMPLES, strict=True)


def test_pickles_are_refused(tmp_path):
    objects = np.array([{"rx": 1}, 2], dtype=object)
    np.save(tmp_path / "rx.npy", objects)
    np.savez(tmp_path / "rx.npz", rx=objects)
    for name in ("rx.npy", "rx.npz"):
        with pytest.raises(ValueError, match=f"{name}.*numbers"):
            read_signal(tmp_path / name)


@pytest.mark.parametrize("share", [0, 0.001, 0.6])
@pytest.mark.parametrize("name", [*SAVERS, "rx.npy", "rx.wav", "rx.cf32", "rx.sigmf-data", "rx.sigmf"])
def test_empty_and_truncated_files_are_refused(tmp_path, name, share):
    path = tmp_path / name
    SAVERS.get(name, lambda *_: None)(path, {"rx": SAMPLES})
    np.save(tmp_path / "rx.npy", SAMPLES)
    wavfile.write(tmp_path / "rx.wav", 48000, PARTS.astype("i2"))
    PARTS.astype("f4").tofile(tmp_path / "rx.cf32")
    write_sigmf(tmp_path, "cf32_le", PARTS.astype("f4"))
    whole = path.read_bytes()
    path.write_bytes(whole[: int(share * len(whole)) | (share > 0)])
    with pytest.raises(ValueError, match=name):
        read_signal(path)


def test_the_mmwave_capture_holds_both_signals(shared):
    path = shared / "captures" / "mmwave" / "10km_16QAM_28_3.mat"
    sent, received = (read_signal(path, columns=column)[:] for column in "10")
    assert sent.shape == received.shape == (99_990,)
    assert len(np.unique(sent)) == 16 < len(np.unique(received))
