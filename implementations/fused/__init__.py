"""Optimizers to train with, on TensorFlow's fused kernels: see `keras`, `v1` and `sign_decay`."""
