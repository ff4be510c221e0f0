"""A recommender for one domain, helped by another that shares its users."""
