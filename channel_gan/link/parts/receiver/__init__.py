"""What the receiver adds."""
