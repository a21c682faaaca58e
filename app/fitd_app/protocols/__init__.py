"""How each kind of client words a prediction request and its reply. They run in the pool too: none imports FastAPI."""
