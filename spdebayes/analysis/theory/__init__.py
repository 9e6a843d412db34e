"""What the theorems say of a problem, without sampling."""
