"""The post's variational GAN. Read `sampling`, `networks` (Tables 1 and 2), then `adversarial` (the loop)."""
