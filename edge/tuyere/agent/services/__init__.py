"""What runs on the loop beside the main flow: status, page, commands, recommendations and upkeep."""
