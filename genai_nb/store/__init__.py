"""The only SQL: one SQLite file that holds everything."""
