"""The steps and figures that the experiments are composed of."""
