"""`workbench extract`: one operator, as small as it can be and still differ."""
