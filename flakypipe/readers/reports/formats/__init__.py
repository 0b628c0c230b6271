"""One module per report format other than JUnit XML. Each yields the attempts of each test."""
