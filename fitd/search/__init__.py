"""Which trials a sweep runs, and which it stops. Nothing here touches the database."""
