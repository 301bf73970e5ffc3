"""Tables as users save them: `reading` is the way in, and `writing` the way out."""
