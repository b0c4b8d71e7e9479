"""Environments for other runtimes, built in the user's cache so that their pins stay there."""
