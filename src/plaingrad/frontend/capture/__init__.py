"""What a function reads from outside, and the guards that keep it valid."""
