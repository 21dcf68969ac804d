"""Random programs, and the checks that hold the compiler to what plain Python does with them."""
