"""The rules, one family to a module. Each registers itself with `@rule`."""
