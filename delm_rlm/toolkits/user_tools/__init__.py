"""The user's own functions, offered to kernels. They run on the host, and their results are recorded."""
