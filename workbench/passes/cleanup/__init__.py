"""Short passes that tidy up, written as you would write your own."""
