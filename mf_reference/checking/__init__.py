"""Checking someone else's code against the oracle, and naming its mistakes."""
