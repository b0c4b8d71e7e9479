"""What the user gives: targets, scenarios, samples and blocks."""
