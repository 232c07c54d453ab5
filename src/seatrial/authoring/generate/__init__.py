"""Draft cases for a suite, and write them to a file of their own."""
