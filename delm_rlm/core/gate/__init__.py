"""The gate, and its checks: one to a file."""
