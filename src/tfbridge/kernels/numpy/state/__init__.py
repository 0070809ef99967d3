"""Variables, tables and containers."""
