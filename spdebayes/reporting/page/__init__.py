"""The report: a page of sections, filled from a run or a study and written as one HTML file."""
