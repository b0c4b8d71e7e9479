"""How far a correct float32 result can lie from the real one."""
