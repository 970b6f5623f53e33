"""From what users hand in to what the kernels read. Every estimator shares this layer."""
