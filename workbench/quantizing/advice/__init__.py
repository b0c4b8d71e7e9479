"""What `diff --float` advises: whole `quantize` commands, each tried before it is given."""
