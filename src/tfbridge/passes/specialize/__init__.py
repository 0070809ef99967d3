"""Passes that fit a program to the runtime: its arguments, its weights and static shapes."""
