"""The model judge: plain numpy and pandas, so that it runs the same inside Spark and without it."""
