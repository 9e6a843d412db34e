"""One short file for each public verb."""
