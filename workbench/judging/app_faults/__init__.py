"""Mistakes of the app around a model: in what it feeds, keeps and reads."""
