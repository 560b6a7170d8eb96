"""The stages that build a model from pairs. Each part is kept only if held-out pairs show that it helps."""
