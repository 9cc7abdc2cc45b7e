"""Series and their samples: reading and storing them, their index, and how range functions read it."""
