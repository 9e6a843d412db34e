"""The sequence models, whose modes are independent and whose theory is explicit."""
