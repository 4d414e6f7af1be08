"""How each command's result is shown."""
