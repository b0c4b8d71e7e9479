"""`workbench pin`: one answer on every runtime."""
