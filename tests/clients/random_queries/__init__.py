"""Seeded tables and queries, on which Kiri must answer as PostgreSQL does."""
