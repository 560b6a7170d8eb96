"""What a learner sees: a capture, its standardised columns, and its split into training and held-out samples."""
