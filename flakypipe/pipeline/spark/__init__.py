"""Finding Java, starting Spark and explaining its failures."""
