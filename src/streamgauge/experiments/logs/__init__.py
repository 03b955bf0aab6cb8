"""The protocol of `logs`."""
