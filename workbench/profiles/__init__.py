"""Learning a runtime's arithmetic with `workbench probe`, and imitating it as `profile:FILE`."""
