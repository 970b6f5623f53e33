"""Compiled kernels. They see plain arrays and know nothing of frames or scikit-learn."""
