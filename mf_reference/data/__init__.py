"""Ratings: the containers, the file reader, synthetic data and the worked example."""
