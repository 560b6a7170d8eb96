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
    "spaced literals": lines("{n}, {i} {sign} {size}I"),
}


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_reads_as_the_clean_file(tmp_path, form):
    np.testing.assert_allclose(read(tmp_path, SAME_AS_CLEAN[form])[:], SAMPLES, rtol=1e-12, strict=True)


def test_text_without_a_known_extension_is_not_read_as_binary(tmp_path):
    np.testing.assert_allclose(read(tmp_path, lines(), "capture.dat")[:], SAMPLES)


@pytest.mark.parametrize("repeats", [1, 6])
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
        (lines("{i},", "I,Q"), "only some of its columns"),
        ("I,Q\n", "no rows of plain numbers"),
        (lines().encode("utf-16"), "UTF-8"),
        (lines("{t}", "time"), "only times"),
    ],
    ids=range(12),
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
    for columns, message in {"0,1": "time or an index", "9": "0 time.*5 snr.*--tx-columns"}.items():
        with pytest.raises(ValueError, match=message):
            read(tmp_path, text, columns=columns)
