"""Which trials a sweep runs, and which it stops early. Nothing here touches the database.

`planning` checks a sweep's spec, once, and makes the stored `plan`. From that any worker can propose any trial.
"""
