"""Sessions -> scores and alarms."""
