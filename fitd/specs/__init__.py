"""The shapes of requests and replies, and the rules that fill in a job's defaults."""
