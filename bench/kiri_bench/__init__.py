"""Side-by-side benchmarks of Kiri and DuckDB. Start them with `bench/run`."""
