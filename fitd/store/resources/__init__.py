"""What users create, list and delete: one module for each resource of the API, and the rules that they share."""
