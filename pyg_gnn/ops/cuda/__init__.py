"""Triton kernels. Each fills tensors that its operator has allocated, without atomics or syncs."""
