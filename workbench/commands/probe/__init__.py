"""`workbench probe`: learning a runtime's arithmetic, as a profile."""
