"""Fourier transforms, and the features of audio."""
