"""Datasets, the order of a stream, and the views of each image."""
