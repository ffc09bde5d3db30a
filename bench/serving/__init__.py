"""Runs kiln-server and its clients, for the benchmark and for the tests."""
