"""Every usual way to save a table gives the clean file's samples, or a message that names the cause."""

import numpy as np
import pandas as pd
import pytest

from channel_gan.capture import read_signal

SAMPLES = np.round(np.random.default_rng(0).normal(size=(200, 2)), 6).view(complex)[:, 0]


def lines(row="{i},{q}", *titles, end="\n"):
    rows = (
        row.format(n=n, t=n / 1e6, i=f"{z.real:.6f}", q=f"{z.imag:.6f}", z=z, size=abs(z.imag), sign="+-"[z.imag < 0])
        for n, z in enumerate(SAMPLES.tolist())
    )
    return "".join(line + end for line in (*titles, *rows))


def with_commas(text):
    return text.replace(".", ",")


def read(tmp_path, text, name="capture.csv", **options):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_signal(tmp_path / name, **options)


SAME_AS_CLEAN = {
    "header": lines("{i},{q}", "I,Q"),
    "no header": lines(),
    "other names": lines("{i},{q}", "REAL (V), Imag (V)"),
    "q first": lines("{q},{i}", "rx_q,rx_i"),
    "tabs": lines("{i}\t{q}", "i\tq"),
    "pipes": lines("{i}|{q}"),
    "spaces": lines("  {i}   {q} ", "# I Q"),
    "decimal commas": with_commas(lines("{i};{q}", "I;Q")),
    "decimal commas and spaces": with_commas(lines("{i} {q}")),
    "quoted decimal commas": with_commas(lines('"{i}","{q}"')),
    "bom and crlf": "\ufeff" + lines("{i},{q}", "I,Q", end="\r\n"),
    "carriage returns": lines("{i},{q}", "I,Q", end="\r"),
    "blank rows": lines("{i},{q}\n\n,", "", "I,Q", ""),
    "padded rows": lines("{i},{q},,", "Run 7,,,", "I,Q,,"),
    "titles": lines("{i},{q}", "Model,N9020A", "Points,200", '"Span, Hz",1e6,x', "", "I,Q", "V,V") + "End of data\n",
    "titles and no header": lines("{i},{q}", "Capture of 2024-03-01", "Points,200"),
    "latin-1 title": lines("{i},{q}", "Time base 5 µs", "I,Q").encode("latin-1"),
    "time": lines("{t},{i},{q}", "Time,I,Q"),
    "time last": lines("{i},{q},{t}", "I,Q,t"),
    "unnamed time": lines("{t},{i},{q}"),
    "unnamed index and time": lines("{n},{t},{i},{q}"),
    "foreign time": with_commas(lines("{t:.6f};{i};{q}", "Zeit;I;Q")),
    "clock time": lines("2024-03-01 10:00:00.{n:03},{i},{q}"),
    "pandas": pd.DataFrame(SAMPLES.view(float).reshape(-1, 2)).to_csv(),
    "pandas without index": pd.DataFrame(SAMPLES.view(float).reshape(-1, 2)).to_csv(index=False),
    "numpy literals": lines(" {z}"),
    "old numpy literals": lines("({i}+{q}j)"),
    "matlab literals": lines("{i}{sign}{size}i", "rx"),
    "c++ literals": lines("({i},{q})"),
    "c++ literals and time": lines("{t}, ({i}, {q})"),
    "comments": lines("{i},{q}\n# gain, 3\n  ", "I,Q") + "# 200 rows",
    "sentence as title": lines("{i} {q}", "Recorded on the roof"),
    "units": lines("{t},{i},{q}", "Time,I,Q", "[s],[mV],[mV]"),
    "spaced literals": lines("{n}, {i} {sign} {size}I"),
}


@pytest.mark.filterwarnings("ignore:.*header that pandas")
@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_reads_as_the_clean_file(tmp_path, form):
    np.testing.assert_allclose(read(tmp_path, SAME_AS_CLEAN[form])[:], SAMPLES, rtol=1e-12, strict=True)


def test_text_without_a_known_extension_is_not_read_as_binary(tmp_path):
    np.testing.assert_allclose(read(tmp_path, lines(), "capture.dat")[:], SAMPLES)


@pytest.mark.parametrize("repeats", [1, 6, 60])
def test_a_row_vector_is_one_signal(tmp_path, repeats):
    text = ",".join(lines("{i}{sign}{size}i").split() * repeats)
    np.testing.assert_allclose(read(tmp_path, text)[:], np.tile(SAMPLES, repeats))


@pytest.mark.parametrize("titles", [(), ("volts",)])
def test_one_column_of_decimal_commas_is_not_two_of_integers(tmp_path, titles):
    np.testing.assert_allclose(read(tmp_path, with_commas(lines("{i}", *titles)))[:], SAMPLES.real, strict=True)


def test_integer_pairs_are_i_and_q(tmp_path):
    np.testing.assert_array_equal(read(tmp_path, "12,-5\n-7,30\n4,8\n")[:], [12 - 5j, -7 + 30j, 4 + 8j])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("127,130\n125,128\n131,122\n", "line 1.*columns or mark decimals"),
        (with_commas(lines()), "columns or mark decimals"),
        ("I;Q\n1,280;-264\n-1,071;723\n251;2,608\n", "thousands separator"),
        (lines("{i},{q}", "I,Q", "#VALUE!,0.5"), "line 2: '#VALUE!'"),
        (lines("{i},{q}", "I,Q", "about 1,0.5"), "line 2: 'about 1'"),
        (lines("{i},{q}", "(0.25),0.5"), r"line 1: '\(0.25\)'"),
        (lines() + "0.5,", "line 201: a value is missing"),
        (lines() + "0.5,0.5,0.5\n" + lines(), "line 201"),
        (lines("{i},{q}", "I,Q") + "1,2,3,4,5\n", "line 202: there are more than 2 cells"),
        (lines("{i},{q}", "I,Q") + '"1,2\n' + lines(), "quote that is never closed"),
        (lines("{i},", "I,Q"), "only some of its columns"),
        ("I,Q\n", "no rows of plain numbers"),
        (lines().encode("utf-16"), "UTF-8"),
        (lines("{t}", "time"), "only times"),
    ],
    ids=range(14),
)
def test_ambiguity_and_damage_are_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=f"capture.csv.*{message}"):
        read(tmp_path, text)


def test_columns_by_number_name_and_pair(tmp_path):
    text = lines("{t},{i},{q},{q},{i},{size}", "time (s),tx_i,tx_q,rx_i,rx_q,snr")
    swapped = SAMPLES.imag + 1j * SAMPLES.real
    for columns, expected in {
        "1,2": SAMPLES,
        "RX_I, rx_q": swapped,
        "2+1": swapped,
        "1": SAMPLES.real,
        "real:1,2": np.c_[SAMPLES.real, SAMPLES.imag],
        "tx_i,tx_q,snr": np.c_[SAMPLES, abs(SAMPLES.imag)],
        None: np.c_[SAMPLES, swapped, abs(SAMPLES.imag)],
    }.items():
        signal = read(tmp_path, text, columns=columns)
        np.testing.assert_allclose(signal[:], expected, strict=True)
        assert signal.sample_rate == 1e6
    for columns, message in {"0,1": "time or an index", "9": "0 time.*5 snr.*`columns`"}.items():
        with pytest.raises(ValueError, match=message):
            read(tmp_path, text, columns=columns)


VOLTS = np.c_[SAMPLES.real, SAMPLES.imag]
OSCILLOSCOPES = {
    "increment under its label": lines("{n},{i},{q},", "X,CH1,CH2,Start,Increment,", "Sequence,Volt,Volt,-6e-3,1e-06"),
    "increment beside its label": lines("{n},{i},{q}", "Sample Interval,1.0e-06,s", "Record Length,200", "N,CH1,CH2"),
    "increment with a decimal comma": with_commas(lines("{i};{q}", "XInc;0.000001", "CH1;CH2")),
    "units row": lines("{t},{i},{q}", "Time,CH1,CH2", "s,V,V"),
    "units row in brackets": lines("{n},{i},{q}", "Time,CH1,CH2", "(us),(V),(mV)"),
    "unknown units": lines("{t},{i},{q}", "Time,CH1,CH2", "s,Vrms,Vrms"),
    "time without a unit": lines("{t},{i},{q}", "Model,MSO54", "", "TIME,CH1,CH2"),
    "rows under the names": lines("{t},{i},{q}", "TIME,CH1,CH2", "Probe,10,10", "Offset,0,0"),
    "channels switched off": lines("{t},{i},{q}", "TIME,CH1,CH2,CH3,CH4"),
}


@pytest.mark.parametrize("form", OSCILLOSCOPES)
def test_an_oscilloscope_gives_named_real_channels_and_a_rate(tmp_path, form):
    signal = read(tmp_path, OSCILLOSCOPES[form])
    np.testing.assert_allclose(signal[:], VOLTS, strict=True)
    assert signal.sample_rate == 1e6
    np.testing.assert_allclose(read(tmp_path, OSCILLOSCOPES[form], columns="CH2")[:], VOLTS[:, 1], strict=True)


@pytest.mark.parametrize("titles", [("x-axis,1,2", "second,Volt,Volt"), ("x-axis,1,2",)])
def test_channels_that_are_named_by_number_stay_real(tmp_path, titles):
    signal = read(tmp_path, lines("{t},{i},{q}", *titles))
    np.testing.assert_allclose(signal[:], VOLTS, strict=True)
    assert signal.sample_rate == 1e6


def test_times_give_a_rate_only_where_they_can_be_trusted(tmp_path):
    def rate(header, times, **options):
        table = "".join(f"{time:.6g},{np.sin(row)}\n" for row, time in enumerate(times))
        return read(tmp_path, f"{header},CH1\n{table}", **options).sample_rate

    rows = np.arange(2000)
    assert rate("Time (s)", 0.02 + rows / 3e6) == pytest.approx(3e6, rel=1e-5)  # rounded by up to 0.15 of a step
    assert rate("Time (s)", np.delete(rows, 700) / 1e6) is None
    assert rate("Time", rows / 2) is None
    assert rate("Time", rows / 1e6, sample_rate=1e9) == 1e9
    assert rate("Time (s)", rows / 1e6, sample_rate=1e9) == 1e6


def test_the_header_of_a_pandas_series_is_not_a_sample(tmp_path):
    with pytest.warns(UserWarning, match="line 1.*pandas"):
        signal = read(tmp_path, pd.Series(SAMPLES.real).to_csv(index=False))
    np.testing.assert_allclose(signal[:], SAMPLES.real, strict=True)
    # A zero stays where it has a header, a decimal point, or other bare integers below it.
    for text in (lines("{i}", "rx", "0"), lines("{i}", "0.0"), lines("{i}", "0", "1")):
        assert read(tmp_path, text)[:1] == 0


def test_a_footer_or_comment_leaves_the_numbers_to_the_fast_parser(tmp_path, monkeypatch):
    frames, read_csv = [], pd.read_csv
    monkeypatch.setattr(pd, "read_csv", lambda *args, **options: frames.append(read_csv(*args, **options)) or frames[0])
    assert len(read(tmp_path, lines("{i},{q}", "I,Q") + "# retuned\n" + lines() + "End of data\n")) == 400
    assert set(frames[0].dtypes) == {np.dtype(float)}


def octave(name, kind, body, *sizes):
    return "".join(f"# {line}\n" for line in (f"name: {name}", f"type: {kind}", *sizes)) + body + "\n\n"


@pytest.mark.parametrize("name", ["link.txt", "link.mat", "link"])
def test_octave_text(tmp_path, name):
    column = octave("rx", "complex matrix", lines(" ({i},{q})"), "rows: 200", "columns: 1")
    np.testing.assert_allclose(read(tmp_path, column, name)[:], SAMPLES, strict=True)
    with pytest.raises(ValueError, match="header gives 400"):
        read(tmp_path, column[: column.index("\n", 2000)], name)

    text = "# Created by Octave 9.2.0\n" + column + octave("fs", "scalar", "2000000")
    text += octave("tx", "float complex matrix", lines(" ({q},{i})", end=""), "rows: 1", "columns: 200")
    text += octave("note", "string", "bench", "elements: 1", "length: 5")
    text += octave("counts", "int16 matrix", " 3 2\n 5\n 1\n 3\n 4\n 9\n 6\n", "ndims: 2")
    for key, expected in {"rx": SAMPLES, "tx": 1j * SAMPLES.conj(), "counts": [5 + 4j, 1 + 9j, 3 + 6j]}.items():
        signal = read(tmp_path, text, name, key=key)
        np.testing.assert_allclose(signal[:], expected)
        assert signal.sample_rate == 2e6
    with pytest.raises(ValueError, match=r"rx \(200x1\), tx \(1x200\).*`key`"):
        read(tmp_path, text, name)
