"""The engine made of torch's own parts, which is the reference for the others."""
