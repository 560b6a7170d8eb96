"""Recordings that state their own sample type and rate: SigMF and WAV."""

import warnings
from pathlib import Path

import numpy as np

from channel_gan.capture.damage import reading_as
from channel_gan.capture.signal import complex_from
from channel_gan.capture.table import Table, centred, check_loadable, split_columns

SIGMF_SUFFIXES = (".sigmf-meta", ".sigmf-data", ".sigmf", ".sigmf.gz", ".sigmf.xz", ".sigmf.zip")


def read_sigmf(path: Path) -> Table:
    """Map either file of a SigMF pair, or an archive. Each channel is a column."""
    import sigmf

    if path.suffix == ".sigmf-data" and not path.with_suffix(".sigmf-meta").is_file():
        raise ValueError(
            f"{path} has no {path.with_suffix('.sigmf-meta').name} beside it. "
            "Copy that file too, or rename this one and give its sample type with --dtype."
        )
    if path.suffix in (".gz", ".xz", ".zip"):
        check_loadable(path, path.stat().st_size)
    with reading_as(path, "SigMF"), warnings.catch_warnings():
        # The library only warns about a dataset that ends in the middle of a sample or an annotation.
        warnings.filterwarnings("error", message="Data source")
        recording = sigmf.fromfile(path, skip_checksum=True, autoscale=False)
        if recording.get_global_field("core:sha512") and recording.sample_count < 10**7:
            recording = sigmf.fromfile(path, autoscale=False)
        rate = recording.get_global_field("core:sample_rate")
        rate = None if rate is None else float(rate)
    if recording.data_file is None and recording.data_buffer is None:
        raise ValueError(f"{path} has no {path.with_suffix('.sigmf-data').name} beside it. Copy that file too.")
    if any(capture.get("core:header_bytes") for capture in recording.get_captures()[1:]):
        raise ValueError(f"{path} has headers between its samples. Export it as a conforming SigMF dataset.")

    layout = sigmf.sigmffile.dtype_info(recording.get_global_field("core:datatype"))
    middle = centred(np.zeros(1, layout["component_dtype"]))
    offset = complex_from(middle, middle) if layout["is_complex"] else middle
    return Table(
        int(recording.sample_count), lambda start, stop: split_columns(recording[start:stop] + offset), sample_rate=rate
    )


def read_wav(path: Path) -> Table:
    """Map a WAV file. Two channels are I and Q."""
    from scipy.io import wavfile

    with reading_as(path, "WAV"), warnings.catch_warnings():
        # SDR programs add chunks of their own, which do no harm.
        warnings.simplefilter("ignore", wavfile.WavFileWarning)
        warnings.filterwarnings("error", message="Reached EOF prematurely")
        try:
            rate, samples = wavfile.read(path, mmap=True)
        except ValueError as error:
            if "container size" not in str(error):
                raise
            rate, samples = wavfile.read(path)  # 24-bit samples cannot be mapped
    zero = np.float32(128 if samples.dtype == np.uint8 else 0)
    return Table(
        len(samples),
        lambda start, stop: split_columns(samples[start:stop] - zero),
        sample_rate=float(rate),
        lacks_complex_type=True,
    )
