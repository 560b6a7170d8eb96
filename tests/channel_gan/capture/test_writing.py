"""What is written in chunks reads back whole, here and in the format's own library."""

import numpy as np
import pytest
import sigmf
from scipy.io import loadmat

from channel_gan.capture import check_writable_format, read_signal, write_signal, writing


def draw(seed, columns, dtype):
    rng = np.random.default_rng(seed)
    shape = (int(rng.integers(50, 500)), *columns)
    values = (rng.normal(size=shape) + 1j * rng.normal(size=shape)) * 10 ** rng.uniform(-6, 6)
    values = (values if np.dtype(dtype).kind == "c" else values.real).astype(dtype)
    return values, np.split(values, np.sort(rng.integers(1, len(values), 3)))


@pytest.mark.parametrize("suffix", [".npy", ".mat", ".csv", ".tsv", ".sigmf", ".sigmf-meta"])
@pytest.mark.parametrize("columns", [(), (2,), (3,)])
@pytest.mark.parametrize(("seed", "dtype"), [(0, "complex64"), (1, "float32"), (2, "complex128")])
def test_round_trip(tmp_path, suffix, columns, seed, dtype):
    values, chunks = draw(seed, columns, dtype)
    write_signal(tmp_path / f"y{suffix}", iter(chunks), len(values), 1e6)
    signal = read_signal(tmp_path / f"y{suffix}")
    assert signal[:].shape == values.shape
    assert np.iscomplexobj(signal[:]) == np.iscomplexobj(values)
    np.testing.assert_allclose(signal[:], values, rtol=2e-7)  # SigMF is written in single precision
    assert signal.sample_rate == (1e6 if suffix in (".mat", ".sigmf", ".sigmf-meta") else None)


def test_other_programs_read_the_files(tmp_path):
    values, chunks = draw(0, (), "complex64")
    for name, read in {
        "y.npy": np.load,
        "y.cf32": lambda path: np.fromfile(path, np.complex64),
        "y.mat": lambda path: loadmat(path)["y"][:, 0],
        "y.sigmf-data": lambda path: sigmf.fromfile(path).read_samples(),
        "y.csv": lambda path: np.loadtxt(path, np.float32, delimiter=",", skiprows=1).view(np.complex64)[:, 0],
    }.items():
        write_signal(tmp_path / name, chunks, len(values))
        np.testing.assert_array_equal(read(tmp_path / name), values)


@pytest.mark.parametrize(("columns", "dtype"), [((), "complex64"), ((2,), "float64")])
def test_a_long_mat_file_is_streamed_as_v73(tmp_path, monkeypatch, columns, dtype):
    monkeypatch.setattr(writing, "_MAX_MAT5_VALUES", 10)
    values, chunks = draw(0, columns, dtype)
    write_signal(tmp_path / "y.mat", chunks, len(values), 1e6)
    with pytest.raises(NotImplementedError, match="v7.3"):
        loadmat(tmp_path / "y.mat")
    np.testing.assert_array_equal(read_signal(tmp_path / "y.mat")[:], values, strict=True)


def test_refusals(tmp_path):
    with pytest.raises(ValueError, match="y.xyz.*End its name"):
        check_writable_format("y.xyz")
    with pytest.raises(ValueError, match="2 columns"):
        check_writable_format("y.cf32", columns=2)
    for rows in (5, 20):
        with pytest.raises(ValueError, match="y.npy"):
            write_signal(tmp_path / "y.npy", [np.ones(10)], rows)
