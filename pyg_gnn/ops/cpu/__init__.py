"""Numba kernels. Each fills tensors that its operator has allocated."""
