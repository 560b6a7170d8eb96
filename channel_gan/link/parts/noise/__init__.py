"""What turns white Gaussian values into the noise of a link."""
