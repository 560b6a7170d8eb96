"""SigMF recordings, archives and collections are read as the specification lays them out."""

import hashlib
import json
import shutil

import numpy as np
import pytest
import sigmf

from channel_gan.capture import files_of, read_signal

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

COUNTS = np.random.default_rng(0).integers(-100, 100, (1200, 2))
SAMPLES = COUNTS @ [1, 1j]
OCTETS = COUNTS.astype("<i2").tobytes()
DATATYPES = [
    *(f"{form}{kind}8" for form in "cr" for kind in "iu"),
    *(
        f"{form}{k}_{order}"
        for form in "cr"
        for k in ("f32", "f64", "i32", "i16", "u32", "u16")
        for order in ("le", "be")
    ),
]


def core(fields):
    return {f"core:{name}": value for name, value in fields.items()}


def write(folder, octets=OCTETS, captures=(), annotations=(), name="rx", **fields):
    folder.mkdir(parents=True, exist_ok=True)
    meta = {
        "global": core({"datatype": "ci16_le", "sample_rate": 1e6, "version": "1.2.0"} | fields),
        "captures": list(map(core, captures)),
        "annotations": list(map(core, annotations)),
    }
    (folder / fields.get("dataset", f"{name}.sigmf-data")).write_bytes(octets)
    (folder / f"{name}.sigmf-meta").write_text(json.dumps(meta))
    return folder / f"{name}.sigmf-meta"


def pack(folder, suffix=".sigmf"):
    kind = {".sigmf": "tar", ".sigmf.gz": "gztar", ".sigmf.xz": "xztar", ".sigmf.zip": "zip"}[suffix]
    return shutil.move(shutil.make_archive(folder, kind, folder), f"{folder}{suffix}")


@pytest.mark.parametrize("datatype", DATATYPES)
@pytest.mark.parametrize("channels", [1, 3])
def test_every_datatype_keeps_every_count(tmp_path, datatype, channels):
    component = sigmf.sigmffile.dtype_info(datatype)["component_dtype"]
    middle = 2 ** (8 * component.itemsize - 1) if component.kind == "u" else 0
    path = write(tmp_path, (COUNTS + middle).astype(component).tobytes(), datatype=datatype, num_channels=channels)
    values = COUNTS + (0.5 if middle else 0)
    expected = (values @ [1, 1j] if datatype[0] == "c" else values).reshape(-1, channels).squeeze()
    for name in (path, path.with_suffix(".sigmf-data"), pack(tmp_path)):
        signal = read_signal(name, sample_rate=5.0)
        np.testing.assert_array_equal(signal[:], expected)
        assert (signal.sample_rate, signal.breaks) == (1e6, ())


@pytest.mark.parametrize("seed", range(20))
def test_segments_become_breaks_and_their_headers_are_skipped(tmp_path, seed):
    rng = np.random.default_rng(seed)
    starts = [0, *sorted(rng.choice(range(1, 1200), rng.integers(5), replace=False).tolist())]
    headers = [rng.bytes(rng.integers(9)) for _ in starts]
    trailer, offset = rng.bytes(rng.integers(9)), int(rng.choice([0, 10**7]))
    origin = int(rng.choice([0, offset]))
    chunks = [part.tobytes() for part in np.split(COUNTS.astype("<i2"), starts[1:])]
    path = write(
        tmp_path / "link",
        b"".join(header + chunk for header, chunk in zip(headers, chunks, strict=True)) + trailer,
        [{"sample_start": origin + row, "header_bytes": len(h)} for row, h in zip(starts, headers, strict=True)],
        [{"sample_start": origin + 100, "sample_count": 1100}],
        trailing_bytes=len(trailer),
        offset=offset,
        **({"dataset": "other.dat"} if seed % 2 else {}),
    )
    for signal in (read_signal(path), read_signal(pack(path.parent))):
        np.testing.assert_array_equal(signal[:], SAMPLES)
        start, stop = sorted(rng.choice([*starts, *rng.integers(1200, size=3)], 2))
        np.testing.assert_array_equal(signal[start:stop], SAMPLES[start:stop])
        assert signal.breaks == tuple(starts[1:])


def test_a_segment_that_follows_on_by_the_sample_counter_is_no_break(tmp_path):
    captures = [{"sample_start": row, "global_index": index} for row, index in ((0, 50), (300, 350), (600, 1000))]
    assert read_signal(write(tmp_path, captures=captures)).breaks == (600,)


def test_a_retune_is_refused_until_a_frequency_is_chosen(tmp_path):
    captures = [{"sample_start": row, "frequency": hertz} for row, hertz in ((0, 915e6), (300, 2.4e9), (1000, 915e6))]
    path = write(tmp_path, captures=captures)
    with pytest.raises(ValueError, match="retune.*row 300.*915,000,000 to 2,400,000,000 Hz.*`key`.*@2400000000"):
        read_signal(path)
    for key, rows, breaks in [
        ("@915e6", np.r_[:300, 1000:1200], (300,)),
        ("rx@2400000000", np.r_[300:1000], ()),
        ("@all", np.r_[:1200], (300, 1000)),
    ]:
        signal = read_signal(path, key=key)
        np.testing.assert_array_equal(signal[:], SAMPLES[rows])
        assert signal.breaks == breaks
    for key in ("@868e6", "@high"):
        with pytest.raises(ValueError, match="no segment at.*@915000000"):
            read_signal(path, key=key)


@pytest.mark.parametrize("suffix", [".sigmf", ".sigmf.gz", ".sigmf.xz", ".sigmf.zip", ".sigmf-collection"])
def test_recordings_are_chosen_by_name(tmp_path, suffix):
    is_collection = suffix == ".sigmf-collection"
    for name, gain in (("tx", 1), ("rx", 2)):
        write(
            tmp_path if is_collection else tmp_path / "link" / name, (gain * COUNTS).astype("<i2").tobytes(), name=name
        )
    path = tmp_path / f"link{suffix}"
    if is_collection:
        path.write_text(json.dumps({"collection": core({"streams": [{"name": "rx", "hash": ""}, ["tx", ""]]})}))
        assert set(files_of(path)) == set(tmp_path.iterdir())
    else:
        (tmp_path / "link" / "rx" / "._rx.sigmf-meta").write_text("macOS metadata")
        pack(tmp_path / "link", suffix)
    np.testing.assert_array_equal(read_signal(path, key="tx")[:], SAMPLES)
    np.testing.assert_array_equal(read_signal(path, key="rx")[:], 2 * SAMPLES)
    for key in (None, "absent"):
        with pytest.raises(
            ValueError, match=f"{'collection' if is_collection else 'archive'} with.*(rx, tx|tx, rx).*`key`"
        ):
            read_signal(path, key=key)


def test_recordings_of_one_name_are_told_apart_by_their_folders(tmp_path):
    write(tmp_path / "link" / "monday")
    write(tmp_path / "link" / "friday", OCTETS[:400])
    with pytest.raises(ValueError, match="friday/rx, monday/rx"):
        read_signal(path := pack(tmp_path / "link"), key="rx")
    assert len(read_signal(path, key="friday/rx")) == 100


def test_the_checksum_is_verified_in_either_case(tmp_path):
    digest = hashlib.sha512(OCTETS).hexdigest()
    for stated in (digest, digest.upper()):
        assert len(read_signal(write(tmp_path, sha512=stated))) == 1200
    with pytest.raises(ValueError, match="checksum"):
        read_signal(write(tmp_path, OCTETS[::-1], sha512=digest))


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ({"datatype": "ci12_le"}, "core:datatype is 'ci12_le'"),
        ({"num_channels": 0}, "core:num_channels is 0"),
        ({"offset": "ten"}, "core:offset is 'ten'"),
        ({"sample_rate": -1}, "sample rate of -1"),
        ({"octets": b""}, "no samples"),
        ({"octets": OCTETS[:-1]}, "middle of a sample"),
        ({"captures": [{"sample_start": 0}, {"sample_start": 2000}]}, "before its last capture segment"),
        ({"captures": [{"sample_start": 9}, {"sample_start": 0}]}, "not in the order"),
    ],
    ids=range(8),
)
def test_faults_are_named(tmp_path, faults, message):
    with pytest.raises(ValueError, match=f"rx.sigmf-meta.*{message}"):
        read_signal(write(tmp_path, **faults))


@pytest.mark.parametrize(
    ("doubts", "message"),
    [
        ({"annotations": [{"sample_start": 1000, "sample_count": 201}]}, "may be truncated"),
        ({"extensions": [{"name": "antenna", "version": "1.0.0", "optional": False}]}, "extension antenna"),
    ],
)
def test_doubts_are_named(tmp_path, doubts, message):
    with pytest.warns(UserWarning, match=message):
        np.testing.assert_array_equal(read_signal(write(tmp_path, **doubts))[:], SAMPLES)


@pytest.mark.parametrize(
    ("kept", "lost", "fields", "message"),
    [
        ("meta", "data", {}, "no rx.sigmf-data"),
        ("data", "meta", {}, "no rx.sigmf-meta.*`dtype`"),
        ("meta", "data", {"metadata_only": True}, "metadata only"),
    ],
)
def test_half_a_pair_names_the_other(tmp_path, kept, lost, fields, message):
    write(tmp_path, **fields).with_suffix(f".sigmf-{lost}").unlink()
    with pytest.raises(ValueError, match=message):
        read_signal(tmp_path / f"rx.sigmf-{kept}")
