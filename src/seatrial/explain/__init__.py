"""Find the lines of a change that caused a regression, by running parts of the change."""
