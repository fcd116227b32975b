"""Devices, cores and precision. May import `io`."""
