"""The state of staging, by owner."""
