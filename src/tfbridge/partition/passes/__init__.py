"""The passes that divide a function between the host and XLA."""
