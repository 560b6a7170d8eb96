"""The one training loop, its stopping rule, and the tasks that it runs. TensorFlow only."""
