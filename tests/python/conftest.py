import os

# Before TensorFlow is imported. Its own kernels are the oracle; oneDNN's give other answers.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
