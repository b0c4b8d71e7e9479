"""`workbench compare`."""
