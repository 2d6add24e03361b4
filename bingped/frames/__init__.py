"""Pixels from arrays, image files and video."""
