"""What alignment did to a capture."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Alignment:
    """Every correction that was made. A pair that needed none has the defaults.

    Attributes:
        rows_used: Rows in the pair.
        rows_available: Rows that the files could have supplied, at TX's sample rate.
        delay: Samples, at TX's rate, by which RX lagged TX at TX's first sample.
        cfo: Carrier offset removed, in cycles a sample: RX = TX·exp(+j2π·cfo·n).
        drift_ppm: Clock drift removed. It is positive when RX's clock is fast, so that the delay grows.
        inverted: RX follows the conjugate of TX. This is only reported: the model learns it.
        resampled: RX was brought to TX's stated sample rate.
        dropped: Rows of RX, at TX's rate, that were examined and matched nothing in TX.
        clipped: The share of RX's samples that sit on a converter's rail.
        ambiguous: TX is a chirp, so `delay` and `cfo` are one of many pairs that fit equally well.
        gain_steps: The row of RX, as recorded, and the size in dB, of each step in RX's gain that was undone.
        notes: One sentence for each correction or flag.
    """

    rows_used: int
    rows_available: int
    delay: float = 0.0
    cfo: float = 0.0
    drift_ppm: float = 0.0
    inverted: bool = False
    resampled: bool = False
    dropped: int = 0
    clipped: float = 0.0
    ambiguous: bool = False
    gain_steps: tuple[tuple[int, float], ...] = ()
    notes: tuple[str, ...] = ()
