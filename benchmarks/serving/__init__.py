"""Predictions beside MLServer, MLflow and a FastAPI app."""
