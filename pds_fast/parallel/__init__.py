"""The thread pool, and the thread counts of this process and of BLAS."""
