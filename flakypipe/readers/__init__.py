"""Turn the bytes of one source object into rows."""
