"""Custom operators that shipped models use. They register as a plugin's would."""
