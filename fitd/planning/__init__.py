"""From a spec as a user wrote it to the job that will run."""
