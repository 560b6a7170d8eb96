"""Every command of the project. Modules here import TensorFlow late, so that `--help` answers at once."""

import os

# TensorFlow and gRPC read these when they are imported.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("MPLBACKEND", "Agg")
