"""One plain sentence for each correction or flag."""

from collections.abc import Iterator

from channel_gan.alignment.correcting import Corrected
from channel_gan.dataset.alignment import Alignment


def describe(
    alignment: Alignment, corrected: Corrected, tx_rows: int, rates: tuple[float | None, ...]
) -> Iterator[str]:
    """`rates` are the sample rates that TX and RX state."""
    tx_rate, rx_rate = rates
    if alignment.resampled:
        yield f"RX was resampled from {rx_rate:,.10g} to TX's {tx_rate:,.10g} samples a second."
    if alignment.delay:
        verb = "lags" if alignment.delay > 0 else "leads"
        yield f"RX {verb} TX by {abs(round(alignment.delay, 2)):,.12g} samples, and was shifted to match."
    if alignment.cfo:
        rate = tx_rate or rx_rate
        hertz = f" ({alignment.cfo * rate:+,.6g} Hz)" if rate else ""
        yield f"A carrier offset of {alignment.cfo:+.6g} cycles a sample{hertz} was removed."
    if corrected.removed_image:
        yield "The receiver's I/Q image was removed, because it turns against the carrier offset."
    if alignment.drift_ppm:
        pace = "fast" if alignment.drift_ppm > 0 else "slow"
        yield f"RX's sample clock ran {abs(alignment.drift_ppm):.4g} ppm {pace}, and RX was resampled to TX's clock."
    if alignment.inverted:
        yield "The spectrum is inverted: RX follows the conjugate of TX, as if I and Q were swapped. That was kept."
    if alignment.rows_used > 1.1 * tx_rows:
        yield (
            f"RX holds TX {alignment.rows_used / tx_rows:.1f} times over. All of that was used, "
            "so held-out rows have new noise but inputs that training has seen."
        )
    if len(corrected.x) > 1:
        phases = ", and brought to one carrier phase" if corrected.matched_phases else ""
        yield f"RX is interrupted, as by lost samples: {len(corrected.x)} stretches were aligned separately{phases}."
    if alignment.dropped:
        yield f"{alignment.dropped:,} rows of RX were dropped, in or next to stretches that do not match TX."
    if alignment.clipped:
        yield (
            f"RX is clipped in {100 * alignment.clipped:.2g}% of its samples. The model learns that as part of the "
            "channel: lower the receiver's gain if it is not."
        )
