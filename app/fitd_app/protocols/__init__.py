"""Other servers' protocols as skins on the one prediction path. They run in the pool too, so none imports FastAPI."""
