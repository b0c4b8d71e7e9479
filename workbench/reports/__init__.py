"""The ways to show a `Report`."""
