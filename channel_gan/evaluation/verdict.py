"""Which checks apply to a capture and a model, and what the reader must know to interpret them."""

from dataclasses import replace

import numpy as np

from channel_gan.dsp.signals import decibels, power, real_columns, standardised
from channel_gan.dsp.spectra import Band
from channel_gan.evaluation import noise_checks, time_checks
from channel_gan.evaluation.gaps import Check
from channel_gan.evaluation.judge import Accuracy
from channel_gan.evaluation.link_change import check_link
from channel_gan.evaluation.merit import nmse_db
from channel_gan.evaluation.outcome import Outcome

NOISELESS_DB = -80.0
NOISELESS_ERROR_LIMIT = 0.01  # RMS error over the signal's RMS, which is −40 dB.
SILENT_DB = 20.0  # How far below the capture's noise a model's counts as none.
FEW_ROWS = 2_000
REPEATED_SHARE, REPEATED_ROWS = 0.03, 50_000


def run_checks(measured: Outcome, drawn: Outcome, baseline: Outcome, accuracy: Accuracy) -> list[Check]:
    """Compare the model's draws with the capture. `baseline` is the capture about the memory polynomial's mean."""
    if _is_noiseless(measured, baseline):
        return [_check_noiseless(measured, drawn)]
    checks = [] if measured.tracked else [check_link(measured), noise_checks.check_mean(measured, baseline)]
    in_time = [time_checks.check_colour, time_checks.check_bursts, time_checks.check_wander]
    noise_power = noise_checks.check_power(measured, drawn)
    shortfall = decibels(power(measured.residual).sum()) - decibels(power(drawn.residual).sum())
    if shortfall > SILENT_DB:
        # Noise that is not there has no shape to compare, but the capture's time structure is still worth naming.
        amount = f"{shortfall:.0f}" if shortfall < 100 else "over 100"
        finding = f"It draws next to no noise: its draws scatter {amount} dB less than the capture does about its mean."
        checks.append(replace(noise_power, gap=noise_power.gap if shortfall < 100 else float("inf"), finding=finding))
        shuffled = time_checks.without_time_structure(measured)
        checks += [check for test in in_time if not (check := test(measured, shuffled)).passed]
        return [*checks, accuracy.check()]
    tests = [noise_checks.check_shape, noise_checks.check_tails, noise_checks.check_input_dependence]
    if real_columns(measured.residual).shape[1] > 1:
        tests.append(noise_checks.check_columns)
    return [*checks, noise_power, *(test(measured, drawn) for test in tests + in_time), accuracy.check()]


def write_notes(measured: Outcome, baseline: Outcome, band: Band | None) -> list[str]:
    notes = []
    if measured.tracked:
        notes.append(
            "The channel has a hidden state that changes over time. The model's mean averages over it, so NMSE does "
            "not judge the fit; the fading statistics do. Residuals and EVM are taken after tracking the gain."
        )
    if _is_noiseless(measured, baseline):
        notes.append("The capture has no noise, so the model is judged by its error alone.")
    elif (share := _repeated_share(measured.y)) > REPEATED_SHARE:
        notes.append(
            f"{share:.0%} of an output's values are one and the same number, as with clipping, counts or a coarse "
            "converter. The model's draws are continuous and only come near it, so the log-likelihood means little."
        )
    if band:
        notes.append(
            f"The input occupied {band.low:.3f} to {band.high:.3f} cycles a sample. The capture says little about "
            "how the channel treats an input outside that band."
        )
    if len(measured.x) < FEW_ROWS:
        notes.append(f"With only {len(measured.x):,} test rows, only gross faults can show. Record a longer capture.")
    return notes


def _is_noiseless(measured: Outcome, baseline: Outcome) -> bool:
    offset = measured.y.mean(axis=0)
    return min(nmse_db(measured.y - offset, side.signal - offset) for side in (measured, baseline)) < NOISELESS_DB


def _repeated_share(y: np.ndarray) -> float:
    # Rounded, since y was split into a signal and a residual and added up again.
    columns = np.round(standardised(real_columns(y[:REPEATED_ROWS])), 4).T
    return max(np.unique(column, return_counts=True)[1].max() - 1 for column in columns) / columns.shape[1]


def _check_noiseless(measured: Outcome, drawn: Outcome) -> Check:
    offset = measured.y.mean(axis=0)
    error_db = nmse_db(measured.y - offset, drawn.y - offset)
    error = 10 ** (error_db / 20)
    finding = f"The capture has no noise, yet the model's draws miss it by {error_db:.1f} dB relative to the signal."
    return Check("Error", "", error, NOISELESS_ERROR_LIMIT, finding if error > NOISELESS_ERROR_LIMIT else None)
