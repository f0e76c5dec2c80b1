"""Data in and out: tables of test cases in the files that people have."""
