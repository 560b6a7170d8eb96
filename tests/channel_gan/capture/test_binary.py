"""Files written by each format's own library or convention read back as the same samples."""

import re
import tracemalloc
import warnings

import h5py
import numpy as np
import pytest
from scipy.io import savemat, wavfile

from channel_gan.capture import read_signal, write_signal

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
        ("rx.dat", "int16", "short"),
        ("rx.dat", "complex64", "float"),
        ("rx.dat", "complex128", "double"),
        ("rx.dat", "int16", "ci16_le"),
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
    with pytest.raises(ValueError, match=f"rx.{claimed} does not look like.*`dtype`"):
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


@pytest.mark.parametrize(
    ("name", "size"),
    [("ci16", 20), ("ci16", 500), ("ci16", 8000), ("ci32", 2000), ("ci32", 1e8), ("cf32", 1), ("cf64", 1)],
)
def test_big_endian_samples_are_named_and_read_on_request(tmp_path, name, size):
    stored = (size * NOISE).astype(f">{name[1]}{int(name[2:]) // 8}")
    stored.tofile(path := tmp_path / f"rx.{name}")
    with pytest.raises(ValueError, match=f"byte order.*{name}_be"):
        read_signal(path)
    np.testing.assert_array_equal(read_signal(path, dtype=f"{name}_be")[:], joined(stored.astype(float)))


@pytest.mark.parametrize("seed", range(40))
def test_sound_files_are_not_taken_for_swapped_or_real_ones(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows = np.arange(4000)
    shaped = np.convolve(joined(NOISE), np.hanning(rng.integers(3, 30)), "same")
    symbols = np.repeat(rng.choice([-1, 1], 500), 8) + 0.02 * joined(NOISE)
    for wave in (shaped, shaped.real, symbols, np.exp(1j * rng.random() * rows)):
        wave = wave * np.exp(2j * np.pi * (rng.random() + rng.choice([0, rng.random()]) * rows))
        wave = (wave / np.abs(wave).max()).astype("<c8")
        wave.tofile(tmp_path / "rx.bin")
        np.testing.assert_array_equal(read_signal(tmp_path / "rx.bin")[:], wave)
        bits = rng.choice([8, 10, 12, 14, 16])
        top, shift = 2 ** (bits - 1) - 1, rng.choice([1, 2 ** (16 - bits)])
        counts = (shift * np.rint(top * np.clip(rng.uniform(0.1, 1.5) * wave.view("<f4"), -1, 1))).astype("<i2")
        counts.tofile(tmp_path / "rx.cs16")
        np.testing.assert_array_equal(read_signal(tmp_path / "rx.cs16")[:], joined(counts.reshape(-1, 2)))


def test_real_floats_are_not_paired(tmp_path):
    stored = np.convolve(NOISE[:, 0], np.ones(3), "same").astype("<f4")
    stored.tofile(tmp_path / "rx.bin")
    stored.tofile(tmp_path / "rx.float")
    for name, dtype in [("rx.bin", None), ("rx.bin", "float32"), ("rx.float", None)]:
        with pytest.raises(ValueError, match="real samples.*rf32.*complex64"):
            read_signal(tmp_path / name, dtype=dtype)
    np.testing.assert_array_equal(read_signal(tmp_path / "rx.bin", dtype="rf32")[:], stored, strict=True)


@pytest.mark.parametrize("lost", [1, 4, 7])
def test_a_sample_that_was_cut_short_is_left_out(tmp_path, lost):
    (tmp_path / "rx.cf32").write_bytes(STORED["complex64"].tobytes()[:-lost])
    with pytest.warns(UserWarning, match="cut short"):
        np.testing.assert_array_equal(read_signal(tmp_path / "rx.cf32")[:], joined(STORED["complex64"])[:-1])


@pytest.mark.parametrize(("dtype", "order"), [("cf32", "<f4"), ("cf64", "<f8"), ("cf32_be", ">f4")])
def test_nan_padding_is_dropped_and_other_nan_is_left_for_alignment_to_name(tmp_path, dtype, order):
    stored = NOISE.astype(order)
    stored[1000:1500] = -np.nan
    np.pad(stored, ((70_000, 3), (0, 0)), constant_values=np.nan).tofile(tmp_path / "rx")
    with pytest.warns(UserWarning, match="first 70,000 and last 3 rows are NaN"):
        np.testing.assert_array_equal(read_signal(tmp_path / "rx", dtype=dtype)[:], joined(stored))
    stored[1000:1500].tofile(tmp_path / "rx")
    with pytest.raises(ValueError, match="only NaN"):
        read_signal(tmp_path / "rx", dtype=dtype)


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
        with pytest.raises(ValueError, match=r"(?=.*tx \()(?=.*both \().*`key`"):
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
@pytest.mark.parametrize("name", [*SAVERS, "rx.npy", "rx.wav", "rx.sigmf-meta", "rx.sigmf-data", "rx.sigmf"])
def test_empty_and_truncated_files_are_refused(tmp_path, name, share):
    path = tmp_path / name
    SAVERS.get(name, lambda *_: None)(path, {"rx": SAMPLES})
    np.save(tmp_path / "rx.npy", SAMPLES)
    wavfile.write(tmp_path / "rx.wav", 48000, PARTS.astype("i2"))
    if "sigmf" in name:
        write_signal(path, [SAMPLES], len(SAMPLES))
    whole = path.read_bytes()
    path.write_bytes(whole[: int(share * len(whole)) | (share > 0)])
    with pytest.raises(ValueError, match=name):
        read_signal(path)


@pytest.mark.parametrize("name", [*SAVERS, "rx.npy", "rx.wav", "rx.sigmf-meta", "rx.sigmf"])
def test_damage_anywhere_in_a_header_gives_samples_or_a_plain_message(tmp_path, name):
    path, rng = tmp_path / name, np.random.default_rng(0)
    if name in SAVERS:
        SAVERS[name](path, {"rx": SAMPLES[:50]})
    elif name == "rx.wav":
        wavfile.write(path, 48000, PARTS[:50].astype("i2"))
    else:
        write_signal(path, [SAMPLES[:50]], 50, 1e6)
    whole = path.read_bytes()
    for place in range(0, min(len(whole), 300), 3):
        altered = whole[:place] + rng.bytes(1) + whole[place + 1 :]
        # SciPy's compiled reader crashes the interpreter on an unknown type code.
        for damaged in (whole[:place],) if name == "v5.mat" else (whole[:place], altered):
            path.write_bytes(damaged)
            try:
                with warnings.catch_warnings(action="ignore"):
                    assert read_signal(path)[:].size
            except ValueError as error:
                assert name in str(error)
                assert not re.search(
                    "local variable|out of range|has no attribute|NoneType|unpack|object at", str(error)
                )


def test_the_mmwave_capture_holds_both_signals(shared):
    path = shared / "captures" / "mmwave" / "10km_16QAM_28_3.mat"
    sent, received = (read_signal(path, columns=column)[:] for column in "10")
    assert sent.shape == received.shape == (99_990,)
    assert len(np.unique(sent)) == 16 < len(np.unique(received))
