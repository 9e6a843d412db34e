"""What every layer shares: errors, limits, formulas, settings and results."""
