"""Errors, files, stored documents and text: what knows nothing of models."""
