"""The stand-up: what each person landed, has in progress, and is about to collide with."""
