"""The right class of each sample, from the files and folders that users have."""
