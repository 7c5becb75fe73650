"""Kernels for a CPU, compiled by Numba. They read weights, keys and values where they lie, in bfloat16 too."""
