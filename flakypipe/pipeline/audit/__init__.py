"""Check a draft with Great Expectations before it is published."""
