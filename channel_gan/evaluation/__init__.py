"""Test a channel model on rows that it was not fitted on. NumPy, SciPy and scikit-learn only."""

from channel_gan.evaluation.comparison import evaluate
from channel_gan.evaluation.results import Evaluation
from channel_gan.evaluation.signal_quality import ChannelPlan
from channel_gan.evaluation.split import hold_out

__all__ = ["ChannelPlan", "Evaluation", "evaluate", "hold_out"]
