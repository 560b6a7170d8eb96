"""Count a modem's errors on a channel."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats

from channel_gan.modem.modem import Modem

ROWS_PER_BATCH = 1 << 16


@dataclass(frozen=True)
class ErrorRate:
    """`errors` of `sent` messages. `low` and `high` are the exact 95% interval, if errors are independent."""

    errors: int
    sent: int
    rate: float
    low: float
    high: float


def symbol_error_rate(
    modem: Modem,
    channel: Callable[[np.ndarray, np.random.Generator], np.ndarray],
    *,
    seed: int = 0,
    min_errors: int = 2000,
    max_sent: int = 20_000_000,
) -> ErrorRate:
    """Send random messages through `channel(x, rng)` until `min_errors` are wrong or `max_sent` have gone."""
    if min_errors < 1 or max_sent < 1:
        raise ValueError(f"min_errors and max_sent must be positive, but are {min_errors} and {max_sent}.")
    rng = np.random.default_rng(seed)
    errors = sent = 0
    while errors < min_errors and sent < max_sent:
        messages = rng.integers(modem.code.messages, size=min(-(-ROWS_PER_BATCH // modem.code.uses), max_sent - sent))
        errors += int(np.count_nonzero(modem.decode(channel(modem.encode(messages), rng)) != messages))
        sent += len(messages)
    interval = stats.binomtest(errors, sent).proportion_ci()
    return ErrorRate(errors, sent, errors / sent, float(interval.low), float(interval.high))
