"""Follow a suite's runs over time, and detect sudden drops and drift."""
