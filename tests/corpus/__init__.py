"""Programs under test, written as users write them."""
