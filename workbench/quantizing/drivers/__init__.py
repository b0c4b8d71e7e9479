"""Scripts that run in the tools' own environments. They import nothing of ours."""
