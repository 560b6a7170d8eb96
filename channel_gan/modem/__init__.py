"""An encoder and a decoder, trained end to end through a channel model."""

from channel_gan.modem.code import Code
from channel_gan.modem.error_rate import ErrorRate, symbol_error_rate
from channel_gan.modem.modem import Modem
from channel_gan.modem.training import ExactChannel, train_modem

__all__ = ["Code", "ErrorRate", "ExactChannel", "Modem", "symbol_error_rate", "train_modem"]
