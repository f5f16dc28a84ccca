"""Tables, plots and pages about a model."""
