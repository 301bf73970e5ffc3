"""Reading and writing users' files: images, tables, downloads, and what may be overwritten."""
