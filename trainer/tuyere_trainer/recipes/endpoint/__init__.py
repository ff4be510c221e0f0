"""End points: how long a batch has left, or what a column will be at its end."""
