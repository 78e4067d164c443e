"""The model file, and the design that it makes of events and features."""
