"""Read the report formats other than JUnit XML. Each reader yields the attempts of each test."""
