"""What every recipe builds with: the model builder, splits, searches, groups and findings."""
