"""Read each new or changed object of the source once, and store its rows as they are."""
