"""Events -> sessions."""
