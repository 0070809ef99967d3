"""Scoring files of any size: rows stream from files, through batched calls, to a file."""
