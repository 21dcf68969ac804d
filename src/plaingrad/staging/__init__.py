"""What a rule or a library function computes with: staged values, the `Primitive` class and the registries."""
