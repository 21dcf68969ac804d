"""What the library's functions share: reading arguments, arithmetic on sizes, and returning results."""
