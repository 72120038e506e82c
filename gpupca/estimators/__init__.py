"""The scikit-learn classes that callers use."""
