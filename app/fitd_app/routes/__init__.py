"""The routes: one noun or protocol a file."""
