"""Train the model behind test selection."""
