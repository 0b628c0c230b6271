"""Provide the code that a CI job runs. It starts in about a second, without Spark, pandas, SciPy or scikit-learn."""
