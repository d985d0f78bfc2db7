"""The benchmarks. Each part starts its own servers, and yields the rows of one table."""
