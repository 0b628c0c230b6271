"""What a CI job runs. It starts in about a second, and needs no Spark, pandas, SciPy or scikit-learn."""
