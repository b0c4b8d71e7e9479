"""The operators inside WHILE, IF and composites, judged one by one."""
