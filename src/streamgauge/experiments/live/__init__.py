"""The protocol of `watch`."""
