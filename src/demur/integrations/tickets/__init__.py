"""Read tickets from trackers, and create follow-up tickets in them."""
