"""Export the data set for machine learning: examples with features as known at the time, made safe to share."""
