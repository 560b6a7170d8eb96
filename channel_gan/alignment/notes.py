"""One plain sentence for each correction or flag."""

from collections.abc import Iterator

import numpy as np

from channel_gan.alignment.correcting import Corrected
from channel_gan.alignment.planning import Plan
from channel_gan.capture import Signal
from channel_gan.dataset.alignment import Alignment

_REPEATED = 1.1  # times TX's energy; the edges of packets may be paired twice without it


def describe(alignment: Alignment, plan: Plan, corrected: Corrected, tx: Signal, rx: Signal) -> Iterator[str]:
    tx_rate, rx_rate = tx.sample_rate, rx.sample_rate
    if alignment.resampled:
        yield f"RX was resampled from {rx_rate:,.10g} to TX's {tx_rate:,.10g} samples a second."
    if alignment.delay:
        verb = "lags" if alignment.delay > 0 else "leads"
        yield f"RX {verb} TX by {abs(round(alignment.delay, 2)):,.12g} samples, and was shifted to match."
    if alignment.cfo:
        rate = tx_rate or rx_rate
        hertz = f" ({alignment.cfo * rate:+,.6g} Hz)" if rate else ""
        yield f"A carrier offset of {alignment.cfo:+.6g} cycles a sample{hertz} was removed."
    if alignment.ambiguous:
        yield (
            "TX is a chirp, or a Zadoff-Chu sequence, which cannot tell a delay from a carrier offset: those given are "
            "one of many pairs that fit. The model's response may be shifted in time and frequency. "
            "Send a noise-like signal to learn them apart."
        )
    if corrected.removed_image:
        yield "The receiver's I/Q image was removed, because it turns against the carrier."
    if alignment.drift_ppm:
        pace = "fast" if alignment.drift_ppm > 0 else "slow"
        yield f"RX's sample clock ran {abs(alignment.drift_ppm):.4g} ppm {pace}, and RX was resampled to TX's clock."
    if alignment.inverted:
        yield "The spectrum is inverted: RX follows the conjugate of TX, as if I and Q were swapped. That was kept."
    repeats = (np.linalg.norm(corrected.x) / np.linalg.norm(tx[:])) ** 2 if alignment.rows_used > len(tx) else 1
    if repeats > _REPEATED:
        yield (
            f"RX holds TX {repeats:.1f} times over. All of that was used, "
            "so held-out rows have new noise but inputs that training has seen."
        )
    if len(plan.stretches) > 1:
        yield (
            f"RX is interrupted, as by lost samples or pauses between packets: {len(plan.stretches)} stretches "
            "were aligned separately."
        )
    if corrected.matched_phases:
        yield f"{corrected.matched_phases} stretches had carrier phases of their own, and were brought to one."
    for row, decibels in alignment.gain_steps:
        yield (
            f"RX's gain steps by {decibels:+.1f} dB at its row {row:,}, as under automatic gain control. "
            "The step was undone, and the noise was scaled with the signal."
        )
    if alignment.dropped:
        yield f"{alignment.dropped:,} rows of RX were dropped, in or next to stretches that do not match TX."
    if plan.foreign:
        yield f"About {plan.foreign:,} of them hold another signal where TX sends, such as other packets or payloads."
    if alignment.clipped:
        yield (
            f"RX is clipped in {100 * alignment.clipped:.2g}% of its samples. The model learns that as part of the "
            "channel: lower the receiver's gain if it is not."
        )
