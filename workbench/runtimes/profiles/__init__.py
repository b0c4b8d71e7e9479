"""A runtime's arithmetic as data, imitated as `profile:FILE`."""
