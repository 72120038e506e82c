"""What is timed. Each part takes the options of a run, and yields its cases."""
