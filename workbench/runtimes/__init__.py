"""Engines and the places that they run in. Each turns a job into traces or a failure."""
