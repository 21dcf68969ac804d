"""What a name can hold while its function is staged."""
