"""Other ways to write a matrix product."""
