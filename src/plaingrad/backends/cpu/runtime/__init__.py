"""Native code that all compiled functions share: memory, threads, stack limits and matrix products."""
