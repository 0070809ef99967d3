"""NumPy kernels, in folders by family, beside what they share."""
