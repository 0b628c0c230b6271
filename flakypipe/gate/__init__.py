"""What a CI job asks of a warehouse. It starts in about a second and needs no Java."""
